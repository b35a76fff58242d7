from math import ceil

import pytest

from nightloom.context.frames import image_tokens, shape_for
from nightloom.providers.model import Model


def named(model_id):
    return Model(f"gateway/{model_id}", model_id, "gateway", "openai", "", 200_000, 8192)


@pytest.mark.parametrize(
    ("model_id", "patch", "most_patches", "longest_edge"),
    [
        ("claude-3-5-sonnet-20241022", 28, 1568, 1568),
        ("claude-opus-4-20250514", 28, 1568, 1568),
        ("claude-sonnet-4-5", 28, 1568, 1568),
        ("anthropic/claude-opus-4.6", 28, 1568, 1568),
        ("claude-opus-4-7", 28, 4784, 2000),
        ("gpt-5-mini", 32, 1536, 2048),
        ("gpt-5.2", 32, 1536, 2048),
        ("some-local-model", 28, 1568, 1568),
    ],
)
def test_a_frame_is_not_scaled_down(model_id, patch, most_patches, longest_edge):
    shape = shape_for(named(model_id))
    assert ceil(shape.width / patch) * ceil(shape.height / patch) <= most_patches
    assert max(shape.width, shape.height) <= longest_edge


@pytest.mark.parametrize("model_id", ["gpt-4o", "gpt-4.1", "gpt-5", "gpt-5.1-codex", "o3"])
def test_a_frame_for_a_tiling_model_keeps_its_shorter_side_within_768(model_id):
    shape = shape_for(named(model_id))
    assert min(shape.width, shape.height) <= 768


@pytest.mark.parametrize(
    ("model_id", "width", "height", "tokens"),
    [
        ("claude-sonnet-4-5", 1088, 1088, 1521),
        ("claude-sonnet-4-5", 1088, 32, 78),
        ("claude-sonnet-4-5", 4000, 3000, 1600),
        ("claude-sonnet-5-5", 2356, 1530, 4675),
        ("claude-opus-4-7", 4000, 3000, 4784),
        ("gpt-4o", 1024, 1024, 765),
        ("gpt-4o", 2048, 4096, 1105),
        ("gpt-5.2", 1024, 1024, 1229),
        ("gemini-2.5-pro", 300, 300, 258),
        ("gemini-2.5-pro", 960, 540, 1548),
        ("gemini-3-pro-preview", 1536, 1536, 1120),
    ],
)
def test_an_image_is_priced_by_its_real_size(model_id, width, height, tokens):
    assert image_tokens(named(model_id), width, height) == tokens
