import genai_prices
import pytest

from nightloom.config.job import Job
from nightloom.errors import BadInput
from nightloom.providers.apis.encoding import effort_word
from nightloom.providers.catalogue import Catalogue
from nightloom.providers.messages import Usage
from nightloom.providers.presets import DEFAULT_MODELS, PRESETS
from tests.providers.helpers import PREAMBLE, sent, user

WINDOW = {"contextWindow": 8000}


@pytest.fixture(autouse=True)
def no_provider_variables(monkeypatch):
    for preset in PRESETS.values():
        for name in preset.key_variables + preset.url_variables:
            monkeypatch.delenv(name, raising=False)


def resolve(name, **settings):
    return Catalogue(Job(**settings)).resolve(name)


@pytest.mark.parametrize("name", DEFAULT_MODELS)
def test_each_key_gives_a_default_with_a_price(name, monkeypatch):
    monkeypatch.setenv(PRESETS[name.split("/")[0]].key_variables[0], "some-key")
    catalogue = Catalogue(Job())
    model = catalogue.resolve(catalogue.default_name())
    assert (model.name, model.has_credentials, model.vision) == (name, True, True)
    assert model.price.input > model.price.cache_read > 0


def test_the_default_follows_the_settings_or_names_the_keys():
    assert Catalogue(Job(model="a/b", modelRoles={"default": "c/d"})).default_name() == "a/b"
    assert Catalogue(Job(modelRoles={"default": "c/d"})).default_name() == "c/d"
    with pytest.raises(BadInput, match="ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY"):
        Catalogue(Job()).default_name()


@pytest.mark.parametrize("tokens", [50_000, 200_000, 200_001])
def test_cost_agrees_with_the_price_list_in_every_tier(tokens):
    counts = genai_prices.Usage(
        input_tokens=tokens, cache_read_tokens=9000, cache_write_tokens=700, output_tokens=500
    )
    listed = genai_prices.calc_price(counts, "claude-sonnet-4-5", provider_id="anthropic")
    usage = Usage(input=tokens, cache_read=9000, cache_write=700, output=500)
    cost = resolve("anthropic/claude-sonnet-4-5-20250929").cost(usage)
    assert cost == pytest.approx(float(listed.total_price))


def test_a_bare_id_resolves_when_it_is_unambiguous():
    assert resolve("claude-haiku-4-5").provider == "anthropic"
    assert resolve("gpt-4o-2024-08-06").provider == "openai"
    assert resolve("gemini-2.5-pro").provider == "gemini"
    with pytest.raises(BadInput, match="openai/x or vllm/x"):
        resolve("x", models={"openai/x": WINDOW, "vllm/x": WINDOW})


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("antropic/claude-haiku-4-5", "did you mean anthropic"),
        ("anthropic/claude-hiaku-4-5", "did you mean anthropic/claude-haiku-4-5"),
        ("claude-hiaku-4-5", "did you mean anthropic/claude-haiku-4-5"),
        ("ollama/qwen3", "--context-window"),
        ("anthropic/", "provider/id"),
        ("azure/gpt-5", "AZURE_OPENAI_ENDPOINT"),
    ],
)
def test_a_name_that_cannot_be_used_gets_advice(name, advice):
    with pytest.raises(BadInput, match=advice):
        resolve(name)


@pytest.mark.parametrize("provider", ["mine", "ollama", "vllm", "llama.cpp"])
def test_your_own_server_gets_no_vendor_price_and_no_vendor_key(provider):
    providers = {"mine": {"baseUrl": "http://127.0.0.1:8080/v1"}}
    model = resolve(f"{provider}/gpt-4o", providers=providers, models={"gpt-4o": WINDOW})
    assert (model.cost(Usage(input=5)), model.key_variable) == (None, None)
    assert (model.has_credentials, model.max_tokens) == (True, 2000)
    assert model.quirks.truncates_silently == (provider == "ollama")


def test_settings_override_the_catalogue():
    name = "anthropic/claude-sonnet-4-5"
    own = {"price": {"input": 10, "output": 20}, "contextPromotionTarget": "large", "vision": False}
    model = resolve(name, models={name: own})
    assert (model.context_window, model.vision) == (200_000, False)
    assert model.promotion_target == "anthropic/large"
    assert model.cost(Usage(input=2_000_000, cache_write=1_000_000)) == 22.5
    assert resolve(name, models={name: WINDOW}).price.input == 3


@pytest.mark.parametrize("key", ["", "abc\ndef-hidden", "hidden-é", "hidden\u200b"])
def test_an_unusable_key_is_named_but_not_shown(key, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", key)
    catalogue = Catalogue(Job())
    model = catalogue.resolve("anthropic/claude-haiku-4-5")
    with pytest.raises(BadInput, match="ANTHROPIC_API_KEY") as caught:
        model.read_key()
    assert "hidden" not in str(caught.value)
    assert not model.has_credentials


@pytest.mark.parametrize("url", ["localhost:8080", "http://", "http://host:port", "ftp://host"])
def test_a_bad_address_names_its_variable(url, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    with pytest.raises(BadInput, match="OPENAI_BASE_URL"):
        resolve("openai/gpt-4o")


def test_azure_needs_only_its_endpoint(monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "https://acme.example/")
    assert resolve("azure/gpt-5").base_url == "https://acme.example/openai/v1"


def test_a_local_server_needs_only_its_host(monkeypatch):
    monkeypatch.setenv("OLLAMA_BASE_URL", "http://localhost:11434")
    assert resolve("ollama/x", models={"x": WINDOW}).base_url == "http://localhost:11434/v1"


@pytest.mark.parametrize(
    ("name", "api", "breakpoints"),
    [
        ("openai/gpt-5.2", "openai", False),
        ("openai/gpt-5.3-codex", "openai-responses", False),
        ("openai/o3-pro", "openai-responses", False),
        ("openai/gpt-5.4", "openai-responses", False),
        ("gpt-6.2-sol", "openai-responses", True),
        ("azure/gpt-5.6-terra", "openai-responses", False),
        ("openrouter/openai/gpt-6.2-sol", "openai", False),
    ],
)
def test_a_model_is_asked_where_it_can_call_tools(name, api, breakpoints, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "https://acme.example/")
    model = resolve(name, models={name: WINDOW})
    assert (model.api, model.quirks.cache_breakpoints) == (api, breakpoints)


@pytest.mark.parametrize(("name", "dollars"), [("anthropic/claude-x", 1), ("anthropic/kimi", 10)])
def test_no_cache_discount_is_assumed_of_an_unknown_model(name, dollars):
    model = resolve(name, models={name: WINDOW | {"price": {"input": 10, "output": 20}}})
    assert model.cost(Usage(input=1_000_000, cache_read=1_000_000)) == dollars


def test_every_key_variable_is_listed_for_masking():
    variables = Catalogue(Job(providers={"openai": {"apiKeyEnv": "MINE"}})).key_variables
    assert {"MINE", "OPENAI_API_KEY", "GOOGLE_API_KEY", "VLLM_API_KEY"} <= set(variables)


@pytest.mark.parametrize(
    ("name", "thinking", "binds"),
    [
        ("anthropic/claude-sonnet-4-20250514", "budget", False),
        ("anthropic/claude-haiku-4-5", "budget", False),
        ("anthropic/claude-opus-4-6", "effort", False),
        ("anthropic/claude-opus-5", "effort", False),
        ("anthropic/claude-opus-5-5", "effort", True),
        ("openai/gpt-4o", "none", False),
        ("gemini/gemini-2.5-flash", "budget", False),
    ],
)
def test_each_family_thinks_in_its_own_way(name, thinking, binds):
    quirks = resolve(name).quirks
    assert (quirks.thinking, quirks.binds_thinking) == (thinking, binds)


def first_request(name, **settings):
    providers = {"azure": {"baseUrl": "https://kimi-lab.example"}}
    model = resolve(name, models={name: WINDOW}, providers=providers, **settings)
    return sent(model, [user("Go")], cache_key="session")


@pytest.mark.parametrize(
    "name", ["openai/gpt-6.2-sol", "openai/gpt-6.3-astra", "azure/gpt-6.2-sol"]
)
def test_the_system_prompt_leads_the_input_where_instructions_would_follow_it(name):
    body = first_request(name)
    assert "instructions" not in body
    assert [item["role"] for item in body["input"]] == ["developer", "user"]
    assert body["input"][0]["content"] == [{"type": "input_text", "text": PREAMBLE.system}]


def test_earlier_models_get_the_system_prompt_as_instructions():
    body = first_request("openai/gpt-6.1-sol")
    assert (body["instructions"], len(body["input"])) == (PREAMBLE.system, 1)


@pytest.mark.parametrize(
    ("deployment", "is_openai"),
    [
        ("gpt-5", True),
        ("production", True),
        ("DeepSeek-V4-Pro", False),
        ("Kimi-K2.5", False),
        ("Ministral-3B", False),
    ],
)
def test_azure_gets_openai_fields_except_for_the_models_of_others(deployment, is_openai):
    body = first_request(f"azure/{deployment}")
    assert ("prompt_cache_key" in body) == ("max_completion_tokens" in body) == is_openai


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("openai/gpt-5.4", "none low medium high"),
        ("openai/gpt-5.4-pro", "medium medium medium high"),
        ("openai/gpt-5-pro", "high high high high"),
        ("vllm/openai/gpt-oss-20b", "low low medium high"),
        ("gemini/gemini-3-pro-preview", "low low high high"),
        ("gemini/gemini-3.1-pro-preview", "low low medium high"),
    ],
)
def test_an_effort_that_a_model_refuses_is_raised_to_the_next(name, words):
    efforts = ("off", "low", "medium", "high")
    models = [resolve(name, models={name: WINDOW}, thinking=effort) for effort in efforts]
    assert [effort_word(model) for model in models] == words.split()
