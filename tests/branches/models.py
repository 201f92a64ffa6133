"""Small stand-ins for other people's models, and independent versions of their front ends."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.support import write

SPEAKER_METADATA = {"framework": "3d-speaker", "sample_rate": "16000", "normalize_samples": "1"}


def projection(seed):
    return np.random.default_rng(seed).standard_normal((80, 24)).astype(np.float32) / 9


def onnx_speaker(path, seed=0, metadata=SPEAKER_METADATA, shape=("B", "T", 80), external=False):
    """It squares the filterbanks, averages them over time, centres them and projects them."""
    nodes = [
        helper.make_node("Mul", ["feats", "feats"], ["squares"]),
        helper.make_node("ReduceMean", ["squares"], ["variances"], axes=[1], keepdims=0),
        helper.make_node("ReduceMean", ["variances"], ["level"], axes=[1]),
        helper.make_node("Sub", ["variances", "level"], ["centred"]),
        helper.make_node("MatMul", ["centred", "projection"], ["embs"]),
    ]
    graph = helper.make_graph(
        nodes,
        "speaker",
        [helper.make_tensor_value_info("feats", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("embs", TensorProto.FLOAT, ["B", 24])],
        [numpy_helper.from_array(projection(seed), "projection")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, metadata)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, save_as_external_data=external, location=f"{Path(path).name}.data")
    return Path(path)


def kaldi_fbank(samples, scale, window):
    """transformers' version of Kaldi's filterbanks (F, 80), less their mean."""
    from transformers.audio_utils import mel_filter_bank, spectrogram, window_function

    filters = mel_filter_bank(257, 80, 20, 8000, 16000, None, "kaldi", triangularize_in_mel_space=True)
    frames = spectrogram(
        samples.astype(np.float64) * scale,
        window_function(400, window, periodic=False),
        frame_length=400,
        hop_length=160,
        fft_length=512,
        power=2.0,
        center=False,
        preemphasis=0.97,
        mel_filters=filters,
        log_mel="log",
        mel_floor=np.finfo(np.float32).eps,
        remove_dc_offset=True,
    ).T
    return frames - frames.mean(axis=0)


def expected_embedding(samples, scale, window, seed=0):
    variances = (kaldi_fbank(samples, scale, window) ** 2).mean(axis=0)
    embedding = (variances - variances.mean()) @ projection(seed)
    return embedding / np.linalg.norm(embedding)


def spoof_detector(path="detector.py"):
    """A function that tells the tests' voices from their spoofs, whose highest bands swell when the own ones do."""
    return write(
        path,
        "import numpy as np",
        "def score(samples):",
        "    frames = samples[: len(samples) // 160 * 160].reshape(-1, 160)",
        "    top = np.log((np.abs(np.fft.rfft(frames)[:, 55:75]) ** 2).sum(axis=1) + 1e-9)",
        "    return 12 * float(np.median(top) - top.mean())",
    )


def tiny_transformer(folder, head, labels=None):
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.WavLMConfig(
        hidden_size=32,
        intermediate_size=48,
        num_attention_heads=4,
        num_hidden_layers=2,
        conv_dim=[16] * 7,
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=4,
        tdnn_dim=[16] * 5,
        xvector_output_dim=12,
        initializer_range=0.3,
        **({"id2label": dict(enumerate(labels))} if labels else {}),
    )
    model = getattr(transformers, f"WavLM{head}")(config).eval()
    extractor = transformers.Wav2Vec2FeatureExtractor(do_normalize=True)
    model.save_pretrained(folder)
    extractor.save_pretrained(folder)
    return model, extractor
