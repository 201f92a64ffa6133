# The end-to-end baseline: speaker and spoof losses on one embedding, scored by cosine, with no fusion.
model: {backbone: null, head: ska-tdnn, channels: 1024, embedding: 192}
audio: {window: 64240} # 400 frames
training: {epochs: 50, batch_size: 64, lr: 1e-3, ramp: 0.05, margin: 0.2, scale: 30}
system: {branches: [sasv]}
