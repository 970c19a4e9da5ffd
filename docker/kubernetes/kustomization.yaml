apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [inspectline.yaml, gateway.yaml]
configMapGenerator:
  - name: inspectline-gateway
    files: [nginx.conf]
images:
  - name: inspectline
    newName: inspectline # where you pushed the image
    newTag: gpu
