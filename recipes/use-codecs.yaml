# USE for ASVspoof5: 35% of the draws are a copy coded in one of track 2's seven conditions.
base: use.yaml
training:
  augment: {codec: 0.35}
