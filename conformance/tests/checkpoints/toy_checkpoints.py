"""A small decoder, written in every format by code that shares nothing with the reader."""

import json
import math

import ml_dtypes
import numpy as np

BF16, E4M3, E2M1 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn
DTYPES = {"bfloat16": "BF16", "float8_e4m3fn": "F8_E4M3", "float16": "F16", "float32": "F32"}
DTYPES |= {"uint8": "U8", "int8": "I8", "int32": "I32", "int64": "I64"}
ATTENTION = {f"self_attn.{name}_proj": (128, 128) for name in "qkvo"}
MLP = {"gate_proj": (256, 128), "up_proj": (256, 128), "down_proj": (128, 256)}
FUSED = (("q_proj", "k_proj", "v_proj"), ("gate_proj", "up_proj"))


def decoder(blocks=3, experts=0):
    """Rows and columns differ in size, as trained ones do, so that a misplaced scale shows."""
    random = np.random.default_rng(0)

    def matrix(rows, columns):
        sizes = np.exp(random.normal(0, 0.3, (rows, 1)) + random.normal(0, 0.3, columns))
        return (random.normal(0, 0.02, (rows, columns)) * sizes).astype(BF16)

    tensors = {"model.embed_tokens.weight": matrix(32, 128), "lm_head.weight": matrix(32, 128)}
    owners = [f"mlp.experts.{number}" for number in range(experts)] or ["mlp"]
    shapes = ATTENTION | {f"{owner}.{name}": MLP[name] for owner in owners for name in MLP}
    for block in (f"model.layers.{number}" for number in range(blocks)):
        tensors |= {f"{block}.{name}.weight": matrix(*shape) for name, shape in shapes.items()}
        for norm in ("input_layernorm", "post_attention_layernorm"):
            tensors[f"{block}.{norm}.weight"] = random.uniform(0.5, 1.5, 128).astype(BF16)
    config = {"hidden_size": 128, "num_hidden_layers": blocks, "num_experts": experts}
    return Toy(tensors, config)


class Toy:
    def __init__(self, tensors, config, values=None):
        self.tensors, self.config = tensors, config
        #: What each quantized layer stands for.
        self.values = values

    @property
    def settings(self):
        return self.config["quantization_config"]

    def change(self, name, function):
        self.tensors[name] = np.asarray(function(self.tensors[name])).astype(
            self.tensors[name].dtype
        )

    def set(self, name, place, value):
        self.tensors[name][place] = value

    def drop(self, *endings):
        self.tensors = {k: v for k, v in self.tensors.items() if not any(e in k for e in endings)}

    def save(self, folder, shards=1):
        folder.mkdir()
        (folder / "config.json").write_text(json.dumps(self.config, indent=2))
        names, places = list(self.tensors), {}
        for number, own in enumerate(np.array_split(names, shards), 1):
            file = f"model-{number:05}-of-{shards:05}" if shards > 1 else "model"
            write(folder / f"{file}.safetensors", {name: self.tensors[name] for name in own})
            places |= dict.fromkeys(own.tolist(), f"{file}.safetensors")
        if shards > 1:
            index = json.dumps({"weight_map": places}, indent=2)
            (folder / "model.safetensors.index.json").write_text(index)
        return folder


def write(path, tensors):
    header, start = {}, 0
    for name, tensor in tensors.items():
        offsets = [start, start := start + tensor.nbytes]
        dtype = DTYPES[tensor.dtype.name]
        header[name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.writelines(tensor.tobytes() for tensor in tensors.values())


def per_block(weight, block, reduce):
    height, width = (size or whole for size, whole in zip(block, weight.shape, strict=True))
    padded = np.pad(weight, [(0, -weight.shape[0] % height), (0, -weight.shape[1] % width)])
    found = reduce(padded.reshape(len(padded) // height, height, -1, width), axis=(1, 3))

    def spread(values):
        full = values.astype(np.float32).repeat(height, 0).repeat(width, 1)
        return full[: weight.shape[0], : weight.shape[1]]

    return found, spread


def floats(weight, element, block, store):
    """Codes, scales and values. `store` gives the stored scales, and what they stand for."""
    largest = float(ml_dtypes.finfo(element).max)
    amax, spread = per_block(abs(weight), block, np.max)
    stored, scales = store(amax / largest)
    scales = spread(scales)
    codes = np.clip(weight / np.where(scales, scales, 1), -largest, largest).astype(element)
    values = codes.astype(np.float32) * scales
    return (codes if element is E4M3 else pack(codes.view(np.uint8), 4, np.uint8)), stored, values


def integers(weight, bits, block, symmetric=True):
    """Unsigned codes and zero points, scales, and values."""
    top = 2**bits - 1
    (high, spread), (low, _) = (per_block(weight, block, each) for each in (np.max, np.min))
    low, high = np.minimum(low, 0), np.maximum(high, 0)
    scales = ((2 * np.maximum(high, -low) if symmetric else high - low) / top).astype(np.float16)
    zeros = np.full(low.shape, (top + 1) // 2) if symmetric else np.rint(-low / scales)
    codes = np.clip(np.rint(weight / spread(scales)) + spread(zeros), 0, top)
    return codes.astype(int), zeros.astype(int), scales, (codes - spread(zeros)) * spread(scales)


def pack(codes, bits, dtype=np.int32):
    stream = (codes.astype(np.uint8)[..., None] >> np.arange(bits, dtype=np.uint8)) & 1
    stream = stream.reshape(len(codes), -1)
    stream = np.pad(stream, [(0, 0), (0, -stream.shape[1] % (8 * np.dtype(dtype).itemsize))])
    return np.ascontiguousarray(np.packbits(stream, axis=1, bitorder="little")).view(dtype)


def as_float(scales):
    return scales.astype(np.float32), scales


def as_e8m0(scales):
    exponents = np.ceil(np.log2(np.maximum(scales, 2.0**-127)))
    return (exponents + 127).astype(np.uint8), 2**exponents


def fp8(block, name="weight_scale", store=as_float, shaped=lambda it: it, **more):
    def layer(weight, amax):
        codes, scales, values = floats(weight, E4M3, block, store)
        return {"weight": codes, name: shaped(scales), **more}, values

    return layer


def nvfp4(codes_name, global_name, input_name, divides):
    def layer(weight, amax):
        overall = np.float32(amax / 2688)

        def store(scales):
            stored = (scales / overall).astype(E4M3)
            return stored, stored.astype(np.float32) * overall

        codes, scales, values = floats(weight, E2M1, (1, 16), store)
        stored = np.array([1 / overall] if divides else overall)
        tensors = {codes_name: codes, "weight_scale": scales, global_name: stored}
        return tensors | {input_name: np.ones_like(stored)}, values

    return layer


def mxfp4(name):
    def layer(weight, amax):
        codes, scales, values = floats(weight, E2M1, (1, 32), as_e8m0)
        return {name: codes, "weight_scale": scales}, values

    return layer


def int8(weight, amax):
    codes, _, scales, values = integers(weight, 8, (1, None))
    return {"weight": (codes - 128).astype(np.int8), "weight_scale": scales}, values


def packed(bits, symmetric):
    def layer(weight, amax):
        codes, zeros, scales, values = integers(weight, bits, (1, 32), symmetric)
        tensors = {"weight_packed": pack(codes, bits), "weight_scale": scales}
        tensors |= {} if symmetric else {"weight_zero_point": pack(zeros.T, bits).T}
        return tensors | {"weight_shape": np.array(weight.shape)}, values

    return layer


def modelopt_int4(weight, amax):
    codes, _, scales, values = integers(weight, 4, (1, 32))
    return {"weight": pack(codes.T ^ 8, 4, np.uint8).T, "weight_scale": scales}, values


def gptq(bits, offset, reorders=False):
    def layer(weight, amax):
        width = weight.shape[1]
        order = np.random.default_rng(1).permutation(width) if reorders else np.arange(width)
        codes, zeros, scales, values = integers(weight[:, order], bits, (1, 32), symmetric=False)
        back = np.argsort(order)
        return {
            "qweight": pack(codes[:, back], bits).T,
            "qzeros": pack((zeros.T - offset) % 2**bits, bits),
            "scales": scales.T,
            "g_idx": (back // 32).astype(np.int32),
        }, values[:, back]

    return layer


def awq(weight, amax):
    def in_order(codes):
        return pack(codes.T.reshape(codes.shape[1], -1, 8)[..., [0, 2, 4, 6, 1, 3, 5, 7]], 4)

    codes, zeros, scales, values = integers(weight, 4, (1, 32), symmetric=False)
    return {"qweight": in_order(codes), "qzeros": in_order(zeros), "scales": scales.T}, values


def ct(format, bits, type, strategy, inputs=None, **weights):
    weights |= {"num_bits": bits, "type": type, "strategy": strategy}
    group = {"targets": ["Linear"], "weights": weights, "input_activations": inputs}
    settings = {"config_groups": {"group_0": group}, "ignore": ["lm_head"]}
    return {"quant_method": "compressed-tensors", "format": format, **settings}


def modelopt(algorithm, size=None):
    settings = {"quant_algo": algorithm, "group_size": size, "ignore": ["lm_head"]}
    return {"quant_method": "modelopt", **settings}


ONE = np.ones((), np.float32)
LOCAL = {"strategy": "tensor_group", "dynamic": "local"}
FINE = {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [32, 32]}
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 32}
FORMATS = {
    "ct-fp8": (
        fp8((None, None), shaped=np.ravel, input_scale=ONE[None]),
        ct("float-quantized", 8, "float", "tensor", {"dynamic": False}),
    ),
    "ct-fp8-row": (fp8((1, None)), ct("float-quantized", 8, "float", "channel")),
    "ct-fp8-block": (
        fp8((48, 48)),
        ct("float-quantized", 8, "float", "block", block_structure=[48, 48]),
    ),
    "ct-int8": (int8, ct("int-quantized", 8, "int", "channel")),
    "ct-int4": (packed(4, True), ct("pack-quantized", 4, "int", "group", group_size=32)),
    **{
        f"ct-int{bits}-asymmetric": (
            packed(bits, False),
            ct("pack-quantized", bits, "int", "group", group_size=32, symmetric=False),
        )
        for bits in (3, 4)
    },
    "ct-nvfp4": (
        nvfp4("weight_packed", "weight_global_scale", "input_global_scale", divides=True),
        ct("nvfp4-pack-quantized", 4, "float", "tensor_group", LOCAL, group_size=16),
    ),
    "ct-mxfp4": (
        mxfp4("weight_packed"),
        ct("mxfp4-pack-quantized", 4, "float", "group", group_size=32),
    ),
    "ct-mxfp8": (
        fp8((1, 32), store=as_e8m0),
        ct("mxfp8-quantized", 8, "float", "group", group_size=32),
    ),
    "modelopt-fp8": (fp8((None, None), shaped=np.squeeze, input_scale=ONE), modelopt("FP8")),
    "modelopt-fp8-block": (
        fp8((64, 64), shaped=lambda it: it[:, None, :, None]),
        modelopt("FP8_PB_WO", 64),
    ),
    "modelopt-nvfp4": (
        nvfp4("weight", "weight_scale_2", "input_scale", divides=False),
        modelopt("NVFP4", 16),
    ),
    "modelopt-mxfp4": (mxfp4("weight"), modelopt("MXFP4", 32)),
    "modelopt-int4": (modelopt_int4, modelopt("W4A16_AWQ", 32)),
    "fp8": (fp8((32, 32), "weight_scale_inv"), FINE),
    "fp8-ue8m0": (
        fp8((32, 32), "scale", lambda it: as_float(as_e8m0(it)[1])),
        FINE | {"scale_fmt": "ue8m0"},
    ),
    "gptq": (gptq(4, 1), GPTQ),
    "gptq-v2": (gptq(4, 0), GPTQ | {"checkpoint_format": "gptq_v2"}),
    "gptq-reordered": (gptq(4, 1, reorders=True), GPTQ | {"desc_act": True}),
    **{f"gptq-int{bits}": (gptq(bits, 1), GPTQ | {"bits": bits}) for bits in (2, 3, 8)},
    "awq": (awq, {"quant_method": "awq", "bits": 4, "group_size": 32, "version": "GEMM"}),
}


def quantized(base, format, but=()):
    layer, settings = FORMATS[format]
    weights = {name: each.astype(np.float32) for name, each in base.tensors.items()}
    tensors, values = {}, {}
    for name, weight in weights.items():
        module = name.removesuffix(".weight")
        if not module.endswith("_proj") or module in but:
            tensors[name] = base.tensors[name].copy()
            continue
        parent, _, own = module.rpartition(".")
        fused = next((group for group in FUSED if own in group), [own])
        amax = max(abs(weights[f"{parent}.{each}.weight"]).max() for each in fused)
        parts, values[module] = layer(weight, amax)
        tensors |= {f"{module}.{part}": np.array(each) for part, each in parts.items()}
    config = json.loads(json.dumps(base.config | {"quantization_config": settings}))
    return Toy(tensors, config, values)


def stacked_experts(format, experts=3):
    """A base whose experts are inputs by outputs, as gpt-oss's are, and its export."""
    weights = np.random.default_rng(0).normal(0, 0.02, (experts, 64, 64)).astype(BF16)
    name, layer = (
        "model.layers.0.mlp.experts.down_proj",
        FORMATS[format.replace("gpt-oss", "ct-mxfp4")],
    )
    each = [layer[0](weight.astype(np.float32), 0.1) for weight in weights]
    parts = {part: np.stack([own[part] for own, _ in each]) for part in each[0][0]}
    settings = layer[1]
    if format == "gpt-oss":
        settings = {"quant_method": "mxfp4", "modules_to_not_convert": ["model.layers.*.self_attn"]}
        blocks = parts["weight_packed"].reshape(experts, 64, -1, 16)
        parts = {"_blocks": blocks, "_scales": parts["weight_scale"]}
    elif format == "fp8":
        parts = {"": parts["weight"], "_scale_inv": parts["weight_scale_inv"]}
    else:
        parts = {f"_{part}": it.swapaxes(1, 2) if it.ndim > 1 else it for part, it in parts.items()}
        parts[""] = parts.pop("_weight")
    config = {"num_local_experts": experts}
    tensors = {name + part: np.array(it) for part, it in parts.items()}
    export = Toy(tensors, config | {"quantization_config": settings}, [it for _, it in each])
    return Toy({name: weights.swapaxes(1, 2)}, config), export


def swizzled(scales):
    rows, columns = scales.shape
    tiles = scales.reshape(rows // 128, 4, 32, columns // 4, 4).transpose(0, 3, 2, 1, 4)
    return tiles.reshape(rows, columns)


def swapped(packed_codes):
    data = np.ascontiguousarray(packed_codes).view(np.uint8)
    return (data << 4 | data >> 4).view(packed_codes.dtype)


def smoothed(base):
    """As AWQ and SmoothQuant: factors pass from norms, v and up to the layers after them."""
    random, tensors = np.random.default_rng(2), dict(base.tensors)
    for block in (f"model.layers.{n}" for n in range(base.config["num_hidden_layers"])):
        for before, after in {
            "input_layernorm": ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
            "self_attn.v_proj": ("self_attn.o_proj",),
            "post_attention_layernorm": ("mlp.gate_proj", "mlp.up_proj"),
            "mlp.up_proj": ("mlp.down_proj",),
        }.items():
            source = tensors[f"{block}.{before}.weight"]
            factors = np.exp(random.normal(math.log(3), 0.5, len(source)))
            tensors[f"{block}.{before}.weight"] = (source.T / factors).T.astype(BF16)
            for name in (f"{block}.{each}.weight" for each in after):
                tensors[name] = (tensors[name] * factors).astype(BF16)
    return Toy(tensors, base.config)
