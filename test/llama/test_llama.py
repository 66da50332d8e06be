"""samples/llama on tiny models with random weights, saved as Hugging Face saves them. Nothing is downloaded."""

import json
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from llama import tiny
from llama.reference import logits_of
from targets import entries_run

TEMPLATE = "{% for m in messages %}<user>{{ m.content }}{% endfor %}{% if add_generation_prompt %}<model>{% endif %}"


def byte_tokenizer():
    """A token for each byte, and then the special ones. It starts a plain text with <s>."""
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: i for i, letter in enumerate(letters)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "</s>", "<user>", "<model>", "<turn>"])
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 256)])
    return tokenizer


def write_json(path, value):
    Path(path).write_text(json.dumps(value))


def save(settings, tensors, dtype=ml_dtypes.bfloat16, shards=1):
    """Into the folder `model`."""
    Path("model").mkdir()
    write_json("model/config.json", settings)
    byte_tokenizer().save("model/tokenizer.json")
    about = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "</s>", "chat_template": TEMPLATE}
    write_json("model/tokenizer_config.json", about)
    files = [f"model-{i + 1:05}-of-{shards:05}.safetensors" for i in range(shards)]
    places = {name: files[i % shards] if shards > 1 else "model.safetensors" for i, name in enumerate(tensors)}
    for file in set(places.values()):
        save_file({name: tensors[name].astype(dtype) for name in tensors if places[name] == file}, f"model/{file}")
    if shards > 1:
        write_json("model/model.safetensors.index.json", {"weight_map": places})


def greedy(settings, tensors, prompt, count):
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(logits_of(settings, tensors, tokens)[-1].argmax()))
    return tokens[len(prompt) :]


@pytest.fixture
def run_sample(folder, monkeypatch, capsys):
    """With no GPU in sight, and an environment that the sample may change. It gives what was printed."""
    monkeypatch.syspath_prepend(tiny.SAMPLE)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    settings = {
        "HEDDLE_EMU_CHECKS": "strict",
        "HEDDLE_EMU_STATS": "dispatches",
        "HEDDLE_CACHE": "cache",
        "HEDDLE_ON": "",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    import generate

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["generate.py", *words])
        generate.main()
        return capsys.readouterr()

    return run


def saved_logits():
    with np.load("saved.npz") as saved:
        return saved["prompt"].tolist(), saved["logits"]


@pytest.mark.parametrize(
    "mistake", [{"rope_scaling": {}}, {"rope_theta": 550}, {"rms_norm_eps": 0.001}, {"tie_word_embeddings": True}]
)
def test_the_tolerance_would_catch_a_setting_that_is_misread(mistake):
    tensors, prompt = tiny.random_tensors(tiny.SETTINGS), list(range(tiny.PROMPT_TOKENS))
    logits = logits_of(tiny.SETTINGS | mistake, tensors, prompt)[-1:]
    assert tiny.error_of(tiny.SETTINGS, tensors, prompt, logits) > 2 * tiny.TOLERANCE["bf16"]


def test_it_chats_with_a_sharded_model_until_any_end_token(run_sample):
    settings, tensors, tokenizer = tiny.SETTINGS, tiny.random_tensors(tiny.SETTINGS), byte_tokenizer()
    prompt = tokenizer.encode("<user>Grüß dich<model>", add_special_tokens=False).ids
    *reply, end = greedy(settings, tensors, prompt, 4)
    assert end not in reply and max(*reply, end) < 256
    save(settings, tensors, shards=3)
    write_json("model/generation_config.json", {"eos_token_id": [260, end]})

    done = run_sample("model", "Grüß dich", "--emulate=sm_90a", "--logits=saved.npz")
    seen, logits = saved_logits()
    assert seen == prompt and done.out == tokenizer.decode(reply) + "\n"
    assert "HEDDLE_ON=emu:sm_90a" in done.err and "prompt: 100%" in done.err
    assert "cut off" not in done.err
    assert tiny.error_of(settings, tensors, prompt, logits) <= tiny.TOLERANCE["bf16"]
    assert tiny.took_fast_entries(entries_run(Path("dispatches")), settings["num_hidden_layers"], 4)


@pytest.mark.parametrize("words", [[], ["--emulate=gfx90a"]])
def test_an_f16_model_of_odd_sizes_continues_a_text_to_the_end_of_its_context(run_sample, words):
    settings = tiny.OTHER_SETTINGS | {"sliding_window": 12}
    tensors = {name: values.astype(np.float16) for name, values in tiny.random_tensors(settings).items()}
    save(settings, tensors, np.float16)
    done = run_sample("model", "Once upon", "--raw", "--logits=saved.npz", *words)
    prompt, logits = saved_logits()
    assert prompt == byte_tokenizer().encode("Once upon").ids and len(prompt) == 10
    assert done.out == byte_tokenizer().decode(greedy(settings, tensors, prompt, 3)) + "\n"
    assert "cut off after 3 tokens, by the model's context" in done.err
    assert tiny.error_of(settings, tensors, prompt, logits) <= tiny.TOLERANCE["f16"]


# ---- What happens before any kernel runs


@pytest.fixture
def sample(run_sample):
    """Saves a model that the sample would take."""
    save(tiny.OTHER_SETTINGS, tiny.random_tensors(tiny.OTHER_SETTINGS), np.float32)


@pytest.fixture
def refusal(sample, run_sample, capsys):
    def run(*words):
        with pytest.raises(SystemExit) as stop:
            run_sample(*(words or ("model", "Hello")))
        assert capsys.readouterr().out == "" and stop.value.code.startswith("error: ")
        return stop.value.code

    return run


def test_f32_matrices_are_rounded_to_the_nearest_bf16(sample):
    from checkpoint import Checkpoint

    tensors = load_file("model/model.safetensors")
    tensors["model.embed_tokens.weight"][0, :2] = tensors["model.norm.weight"][:2] = 1 + 2.0**-9, 1 + 3 * 2.0**-9
    save_file(tensors, "model/model.safetensors")
    weights = Checkpoint("model").weights()
    assert weights["model.embed_tokens.weight"][0, :2].tolist() == [1, 1 + 2.0**-7]
    assert np.array_equal(weights["model.norm.weight"], tensors["model.norm.weight"])


def test_a_tensor_is_aligned_wherever_it_lies_in_its_file(sample):
    from checkpoint import Checkpoint

    tensors = load_file("model/model.safetensors")
    for padding in "", 8 * " ":
        save_file(tensors, "model/model.safetensors", {"padding": padding})
        assert Checkpoint("model").weights()["model.norm.weight"].data_ptr() % 16 == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["./absent", "Hello"], "there is no folder ./absent"),
        (["model/config.json/", "Hello"], "there is no folder model/config.json/"),
        ([".", "Hello"], "config.json"),
        (["model", "x" * 255], "the prompt has 257 tokens, but the model takes at most 256"),
        (["model", "x" * 254, "--emulate=sm_1"], "unknown target 'sm_1'"),
        (["model", "Hello", "--logits=absent/saved.npz"], "absent/saved.npz"),
        (["model", "caf\udce9"], "the prompt is not valid"),
    ],
)
def test_bad_arguments_are_refused(refusal, words, message):
    assert message in refusal(*words)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "gpt2"}, "model_type is 'gpt2', which this sample does not implement"),
        ({"hidden_act": "gelu"}, "hidden_act is 'gelu'"),
        ({"attention_bias": True}, "attention_bias is True"),
        ({"quantization_config": {"bits": 4}}, "quantization_config is"),
        ({"rope_scaling": {"type": "dynamic", "factor": 2.0}}, "rope_type is 'dynamic'"),
        ({"rope_parameters": {"rope_type": "yarn"}}, "rope_type is 'yarn'"),
        ({"rope_parameters": {"partial_rotary_factor": 0.5}}, "partial_rotary_factor is 0.5"),
        ({"rope_parameters": {"rope_type": "llama3", "factor": 8}}, "original_max_position_embeddings is missing"),
        ({"rope_scaling": "linear"}, "rope_scaling is 'linear'"),
        ({"hidden_size": None}, "hidden_size is missing"),
        ({"num_hidden_layers": "2"}, "num_hidden_layers is '2', not a positive int"),
        ({"num_key_value_heads": 3}, "2 attention heads cannot share 3"),
        ({"head_dim": 7}, "needs pairs"),
        ({"sliding_window": 4}, "the prompt has 7 tokens, but the model takes at most 4"),
        ({"vocab_size": 100}, "the tokenizer gives the token 259"),
        ({"intermediate_size": 64}, "gate_proj.weight has the shape (70, 48), but config.json implies (64, 48)"),
        ({"num_hidden_layers": 2}, "the checkpoint lacks model.layers.1."),
        ({"tie_word_embeddings": False}, "the checkpoint lacks lm_head.weight"),
    ],
)
def test_a_config_that_is_not_implemented_or_not_the_weights_is_refused(refusal, change, message):
    write_json("model/config.json", tiny.OTHER_SETTINGS | change)
    assert message in refusal()


@pytest.mark.parametrize(
    ("name", "tensor", "message"),
    [
        ("model.layers.0.self_attn.q_proj.bias", np.ones(48, np.float32), "q_proj.bias, which this sample does not"),
        ("model.layers.0.mlp.up_proj.weight", np.ones((70, 48), np.int8), "up_proj.weight holds I8"),
        ("lm_head.weight", np.ones((261, 48), np.float32), "ties lm_head.weight to the embeddings"),
    ],
)
def test_a_tensor_that_would_be_misread_is_refused(refusal, name, tensor, message):
    save_file(load_file("model/model.safetensors") | {name: tensor}, "model/model.safetensors")
    assert message in refusal()


@pytest.mark.parametrize("file", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_file_that_is_cut_short_or_missing_is_named(refusal, file):
    path = Path("model", file)
    path.write_bytes(path.read_bytes()[:-20])
    assert path.stem in refusal()
    path.unlink()
    assert file in refusal()
