"""Users' own config.json and GPU files."""

import json
import shutil
import sys
from itertools import accumulate, product
from pathlib import Path
from types import SimpleNamespace

import pytest

from pipetui.base.errors import InputError, SettingError
from pipetui.costs.models import configs
from pipetui.costs.models.configs import MAX_CONFIG_BYTES, load_config
from pipetui.estimates.gpu_files import load_gpu
from pipetui.jobs.split import usual_split
from pipetui.settings.model import Settings
from pipetui.settings.plan_options import PlanOptions
from pipetui.settings.profiles import Profile, load_profile
from pipetui.settings.saving import save_profile
from pipetui.settings.values import GpuName
from pipetui.sources.choose import choose_source
from tests.support import published

SAMPLES = Path(__file__).parents[1] / "samples"
CONFIG, GPU = SAMPLES / "config.json", SAMPLES / "gpu-v1.toml"
VALUES = json.loads(CONFIG.read_text())


def architecture(name):
    config = load_config(str(name))
    return config.architecture(config.size)


def test_a_config_is_found_by_its_file_its_folder_or_its_id(monkeypatch):
    asked = []
    hub = SimpleNamespace(
        hf_hub_download=lambda *names, revision: asked.append((*names, revision)) or CONFIG
    )
    monkeypatch.setitem(sys.modules, "huggingface_hub", hub)
    assert architecture(CONFIG) == architecture(SAMPLES) == architecture("owner/small")
    assert architecture("hf://owner/small@refs/pr/1") == architecture("owner/small@v2")
    assert asked == [("owner/small", "config.json", each) for each in (None, "refs/pr/1", "v2")]
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(SettingError, match="pip install huggingface_hub"):
        load_config("owner/other")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_people_save_them(tmp_path, encoding):
    for sample in CONFIG, GPU:
        (tmp_path / sample.name).write_text(sample.read_text(), encoding, newline="\r\n")
    assert architecture(tmp_path) == architecture(CONFIG)
    assert load_gpu(str(tmp_path / GPU.name)) == load_gpu(str(GPU))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ({"model_type": "jamba", "architectures": ["JambaForCausalLM"]}, "JambaForCausalLM"),
        ({"num_local_experts": 8}, "what .num_local_experts. would change"),
        ({"kv_lora_rank": 512, "index_topk": 2048}, "kv_lora_rank. and .index_topk"),
        ({"attn_output_gate": True, "output_hidden_states": True}, "what .attn_output_gate. would"),
        ({"cross_attention_layers": [1]}, "cross_attention_layers"),
        ({"layer_types": ["linear_attention"] * 99}, "linear_attention. in the layer_types"),
        ({"layer_types": ["full_attention"]}, "layer_types lists 1 layer, but"),
        ({"layer_types": ["sliding_attention"] * 99}, "does not give sliding_window"),
        ({"text_config": [1]}, "text_config must be a table"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "LlamaForSequenceClassification"),
        ({"model_type": "mamba", "architectures": None}, "does not know.*mamba"),
        ({"intermediate_size": None}, "does not give intermediate_size"),
        ({"num_hidden_layers": -1}, "num_hidden_layers must be a whole number"),
        ({"num_key_value_heads": 5}, "5 key-value heads"),
        ({"tie_word_embeddings": "maybe"}, "true or false"),
        ("[]", "no model_type"),
        ("{", "not valid JSON"),
        pytest.param("[" * 100_000, "not valid JSON", id="nested"),
        pytest.param(" " * (MAX_CONFIG_BYTES + 1), "1.* MiB", id="large"),
    ],
)
def test_a_config_that_is_not_understood_is_refused_by_name(tmp_path, content, words):
    text = content if isinstance(content, str) else json.dumps(VALUES | content)
    (path := tmp_path / "config.json").write_text(text)
    with pytest.raises(SettingError, match=words) as caught:
        load_config(str(path))
    assert str(path) in str(caught.value)


def test_a_mistyped_name_gets_the_nearest():
    with pytest.raises(SettingError, match=r"mean.*llama-3\.1-70b"):
        load_config("llama3-70b")


def test_gpu_version_1_opens_whole():
    speeds = 2e12, 2e11, 1e11, 1.25e10
    assert load_gpu(str(GPU))[:9] == ("gpu-v1", {"bf16": 4e14}, 0.5, 48 << 30, *speeds, 4)


def test_gpu_version_2_adds_precisions_and_a_host():
    first, second = load_gpu(str(GPU)), load_gpu(str(SAMPLES / "gpu-v2.toml"))
    peaks = {"bf16": 4e14, "fp8": 8e14, "mxfp8": 7e14, "nvfp4": 16e14}
    assert second == first._replace(
        name="gpu-v2", peaks=peaks, host_speed=2e10, host_memory=96 << 30
    )


@pytest.mark.parametrize(
    ("cause", "words"),
    [
        (type("GatedRepoError", (OSError,), {})("401"), "is gated"),
        (type("RevisionNotFoundError", (OSError,), {})("404"), "no such revision"),
        (ConnectionError("Name or service not known"), "Name or service not known"),
    ],
)
def test_a_failed_download_gives_its_cause(monkeypatch, cause, words):
    def download(*_, revision):
        raise OSError("We cannot find the requested files in the local cache.") from cause

    monkeypatch.setitem(sys.modules, "huggingface_hub", SimpleNamespace(hf_hub_download=download))
    with pytest.raises(SettingError, match=words) as caught:
        load_config("owner/failing@v1")
    assert "cache" not in str(caught.value)
    assert ("auth login" in str(caught.value)) == (words == "is gated")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("tflops = 400", "", "does not give the GPU's tflops"),
        ("tflops", "tflop", "line 4.*tflops"),
        ("0.5", "50", "line 5.*efficiency"),
        ("version = 1", "version = 3", "newer"),
    ],
)
def test_a_mistake_in_a_gpus_file_is_named(tmp_path, old, new, words):
    (path := tmp_path / "own.toml").write_text(GPU.read_text().replace(old, new))
    with pytest.raises(SettingError, match=words):
        load_gpu(str(path))


def test_bundled_gpus_have_the_published_figures():
    sheets = published("gpus")["gpus"]
    assert list(sheets) == GpuName().names
    # Its one source disagrees with the H100's three, on what is the same memory.
    sheets["H800"]["memory_gb_per_s"] = sheets["H100"]["memory_gb_per_s"]
    # Its own peaks are unknown.
    sheets["H100-96"] |= {key: sheets["H100"][key] for key in ("bf16_tflops", "fp8_tflops")}
    for name, sheet in sheets.items():
        gpu = load_gpu(name)
        own = [gpu.peaks.get(each, 0) / 1e12 or None for each in ("bf16", "fp8", "nvfp4")]
        own += gpu.memory_speed / 1e9, gpu.node_speed / 1e9
        keys = "bf16_tflops", "fp8_tflops", "fp4_tflops", "memory_gb_per_s", "intra_node_gb_per_s"
        assert own == list(map(sheet.get, keys))
        assert ("mxfp8" in gpu.peaks) == ("nvfp4" in gpu.peaks)
        assert sheet["memory_mib"] in (None, gpu.memory / 2**20)
        assert sheet["memory_mib"] or gpu.memory / 2**30 == pytest.approx(
            sheet["memory_gb"], rel=0.01
        )
        assert sheet["inter_node_gb_per_s"] in (None, gpu.network_speed / 1e9)
        assert sheet["domain_gpus"] in (None, gpu.per_node)


def test_the_h800_is_an_h100_with_slower_links():
    h100, h800 = load_gpu("H100"), load_gpu("H800")
    differing = {name for name in h100._fields if getattr(h100, name) != getattr(h800, name)}
    assert differing == {"name", "node_speed", "pair_speed", "checked_precisions"}
    assert h800.node_speed < h100.node_speed


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The ids that were sent to a stand-in for Hugging Face, from a folder with some models."""
    asked = []

    def download(name, _file, revision):
        asked.append(name)
        return CONFIG

    monkeypatch.setitem(sys.modules, "huggingface_hub", SimpleNamespace(hf_hub_download=download))
    configs._fetch.cache_clear()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "trained" / "secret-v2").mkdir(parents=True)
    return asked


@pytest.mark.parametrize(
    "name",
    [
        "trained/secret-v3",
        "traned/secret-v3",
        "chekpoints/secret-v3",
        "checkpoint-500/secret",
        "Trained/secret-v2",
        "checkpoints/secret-v3",
        "elsewhere/secret.safetensors",
        "./elsewhere/secret",
        "elsewhere/secret/",
        "elsewhere/deeper/secret",
    ],
)
def test_what_looks_like_a_local_path_never_leaves_the_machine(hub, name):
    with pytest.raises(SettingError, match="secret"):
        load_config(name)
    assert hub == []


def test_a_profiles_missing_folder_never_leaves_the_machine(hub, tmp_path):
    (beside := tmp_path / "project" / "mine" / "secret").mkdir(parents=True)
    shutil.copy(CONFIG, beside)
    profile = Profile(Settings().updated({"model": str(beside)}))
    save_profile(profile, path := tmp_path / "project" / "job.toml")
    shutil.rmtree(beside.parent)
    with pytest.raises(InputError, match="Cannot read"):
        load_profile(path)
    assert hub == []


@pytest.mark.parametrize("owner", ["meta-llama", "Qwen", "mistralai", "openai-community", "google"])
def test_a_well_known_owner_is_no_folder(hub, owner):
    assert load_config(f"{owner}/model") and hub == [f"{owner}/model"]


def test_an_id_is_fetched_even_where_a_folder_has_its_owners_name(hub):
    assert load_config("someone/model").family == load_config("hf://trained/model").family
    assert hub == ["someone/model", "trained/model"]


@pytest.mark.parametrize("model", ["deepseek-v3", "{folder}/config.json"])
def test_a_profile_keeps_its_model_and_gpu_when_its_folder_moves(tmp_path, model):
    def profile_in(folder):
        names = {"model": model.format(folder=folder), "gpu": str(folder / GPU.name)}
        settings = Settings().updated(names | {"layers": 4, "flash_attention": False})
        return Profile(settings, plan=PlanOptions(gpus=8, global_batch_size=16, for_="megatron"))

    (first := tmp_path / "first").mkdir()
    for sample in CONFIG, GPU:
        shutil.copy(sample, first)
    save_profile(profile_in(first), first / "own.toml")
    second = Path(shutil.copytree(first, tmp_path / "second"))
    loaded = load_profile(second / "own.toml")
    assert (loaded.settings, loaded.plan) == (profile_in(second).settings, profile_in(second).plan)


def test_a_sequence_length_stays_with_another_model_only_if_it_was_chosen():
    def lengths(settings):
        for model in "gpt2", "llama-3.1-8b", None:
            yield (settings := settings.updated({"model": model})).sequence_length

    assert list(lengths(Settings())) == [1024, 4096, 64]
    assert list(lengths(Settings(sequence_length=8192))) == [8192, 8192, 64]


@pytest.mark.parametrize("mtp_layers", range(4))
def test_the_usual_split_has_every_unit_and_whole_layers(mtp_layers):
    for layers, stages in product(range(1, 10), range(1, 12)):
        if stages <= layers + 2:
            settings = Settings(gpu="H100", layers=layers, mtp_layers=mtp_layers)
            split = usual_split(choose_source(settings), stages)
            assert (len(split), sum(split), min(split) > 0) == (stages, settings.units, True)
            assert all(cut % 2 and cut <= 2 * layers + 1 for cut in accumulate(split[:-1]))
