resources:
  - deployment.yaml
  - scaling.yaml

images:
  - name: wasmill
    newName: registry.example/orders
    newTag: "1"
