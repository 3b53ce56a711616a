# From the repository's root: docker build --file deploy/hub.Dockerfile --tag spoorkit-hub .
FROM python:3.14-slim
# For labels in any script on drawn pictures.
RUN apt-get update && apt-get install --yes --no-install-recommends fonts-noto-core fonts-noto-cjk \
    && rm -rf /var/lib/apt/lists/*
# Add ",train" to train from reviews on the hub. It brings torch, which takes several GB.
ARG EXTRAS=postgres,cloud
COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir --prefer-binary --constraint /source/constraints.txt "/source[$EXTRAS]"
# 1883 is the user of Mosquitto's image, which must read the files that the hub writes for it.
RUN useradd --uid 1883 --create-home mosquitto && install -d -o 1883 /data /broker
ENV SPOORKIT_HOME=/data/home
USER 1883
VOLUME /data
ENTRYPOINT ["spoorkit"]
CMD ["--help"]
