# The serving image. Without `cuda` in EXTRAS it is the CPU variant.
FROM python:3.11.13-slim-bookworm AS build
ARG EXTRAS=cuda,opcua,postgresql
COPY . /src
RUN python -m venv /opt/inspectline \
    && /opt/inspectline/bin/pip install --no-cache-dir -c /src/docker/constraints.txt "/src[${EXTRAS}]"

FROM python:3.11.13-slim-bookworm
COPY --from=build /opt/inspectline /opt/inspectline
RUN useradd --uid 10001 --user-group --no-create-home inspectline \
    && install -d -o inspectline -g inspectline /data /recipes
ENV PATH=/opt/inspectline/bin:$PATH \
    INSPECTLINE_HOST=0.0.0.0 \
    INSPECTLINE_PORT=8000 \
    INSPECTLINE_RECIPES=/recipes \
    INSPECTLINE_DATA=/data
USER 10001:10001
VOLUME ["/data"]
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-m", "inspectline_service.probe"]
ENTRYPOINT ["inspectline"]
CMD ["serve"]
