model: {backbone: 'backbone', compression: 16, embedding: 16, refiner_width: 8, pooling_heads: 2}
audio: {window: 8000}
training: {epochs: 4, batch_size: 8, lr: 3e-3, scale: 10, warmup: {epochs: 10, batch_size: 8, lr: 1e-2}}
