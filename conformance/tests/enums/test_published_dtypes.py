"""`check PACKAGE` on published libraries whose dtypes are no plain enums."""

import importlib.util

import pytest

# By package: its dtype, and the checks that rightly fail on it.
KNOWN = {
    "numpy": ("numpy:dtype", set()),
    "ml_dtypes": ("ml_dtypes:*", set()),
    "jax": ("jax.numpy:*", set()),
    "faiss": ("faiss:*", set()),
    "cv2": ("cv2:*", set()),
    "h5py": ("h5py.h5t:TypeID", set()),
    "pyarrow": ("pyarrow:DataType", set()),
    "duckdb": ("duckdb.sqltypes:DuckDBPyType", {"pickle.roundtrip", "pickle.copy"}),
    "drjit": ("drjit:VarType", set()),
    "gguf": ("gguf:GGMLQuantizationType", set()),
    "onnx": ("onnx:TensorProto.DataType", set()),
    "tvm_ffi": ("tvm_ffi:dtype", set()),
    "polars": ("polars:DataType", set()),
    "nanoarrow": ("nanoarrow:Type", set()),
    "daft": ("daft:DataType", {"equality.hashable"}),
}


def require(package):
    if not importlib.util.find_spec(package):
        pytest.skip(f"{package} is not installed")


@pytest.mark.parametrize("package", KNOWN)
def test_the_dtype_comes_first_and_only_known_faults_fail(run, package):
    require(package)
    dtype, faults = KNOWN[package]
    results = run(package, suites=["equality", "pickle"]).results
    assert next(each.subject for each in results if each.suite != "run") == dtype
    assert {each.check for each in results if each.status in ("fail", "error")} == faults
    assert not any("int(self)" in r.sides.get("remedy", "") for r in results if r.subject == dtype)


def test_safetensors_has_only_strings_and_is_not_green(run):
    require("safetensors")
    (result,) = run("safetensors", suites=["pickle"]).of("safetensors", "run.load", "error")
    assert "--value" in result.message


def test_pyarrows_equal_list_types_hash_differently(run):
    require("pyarrow")
    values = [f"list_(field('{name}', int8()))" for name in "ab"]
    checked = run("pyarrow:DataType", values=values, suites=["equality"])
    (result,) = checked.of("pyarrow:DataType", "equality.hash", "fail")
    assert list(result.members) == values
