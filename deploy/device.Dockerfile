# From the repository's root: docker build --file deploy/device.Dockerfile --tag spoorkit-device .
FROM python:3.14-slim
COPY .python-version bootstrap.py pyproject.toml constraints.txt README.md LICENSE /source/
COPY src /source/src
COPY deploy/install-device.sh deploy/device-requirements.txt /source/deploy/
RUN /source/deploy/install-device.sh /opt/spoorkit && rm -r /source && install -d -o 1883 /data
ENV PATH=/opt/spoorkit/bin:$PATH SPOORKIT_HOME=/data
USER 1883
# It holds the outbox, so it must outlive the container.
VOLUME /data
ENTRYPOINT ["spoorkit"]
CMD ["field", "watch", "/captures", "--config", "/config/device.toml"]
