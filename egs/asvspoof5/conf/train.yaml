base: use-codecs.yaml
