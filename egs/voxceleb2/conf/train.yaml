base: use.yaml
