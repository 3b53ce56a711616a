#!/bin/sh
# Makes the project and the hub's certificate if they are missing, and writes the broker's files for today's devices.
set -eu
data=$1 broker=$2 host=$3 broker_port=$4 database=$5

[ -f "$data/project/spoorkit-project.json" ] || spoorkit project create "$data/project" --database "$database" --media s3://media
[ -f "$data/tls/cert.pem" ] || spoorkit devices certificate "$host" --project "$data/project" --out "$data/tls"
spoorkit devices broker --project "$data/project" --out "$broker" --url "mqtts://$host:$broker_port"
