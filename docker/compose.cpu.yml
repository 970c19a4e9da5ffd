# docker compose -f docker-compose.yml -f docker/compose.cpu.yml up
services:
  inspectline:
    image: inspectline:cpu
    build:
      args: { EXTRAS: "opcua,postgresql" }
    environment:
      INSPECTLINE_DEVICE: cpu
    deploy: !reset null
