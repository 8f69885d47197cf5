"""Varied prompts for the tokenizer."""

import random

WORDS = (  # noqa: SIM905
    "a an the of with masterpiece photorealistic 8k 4K UHD bokeh f/1.8 35mm cyberpunk castle Rembrandt trending "
    "artstation don't it's we're I've I'm you'll she'd 'tis rock'n'roll o'clock O'NEIL'S (detailed:1.3) [blurry] "
    "<lora:x:0.8> 1girl 3.14 1,000 $5 100% #tag @user a&b &amp; https://example.org/a?b=c snake_case well-lit ... !!! "
    "?! -- '' \"quoted\" café crème naïve Ångström straße ŁÓDŹ İstanbul ΟΔΥΣΣΕΥΣ ǅ ẞ e\u0301 A\u030a ﬁ ½ ² Ⅷ ٣ "
    "Привет مرحبا שלום हिन्दी ไทย 東京 夕焼け ﾊﾝｶｸ 한국어 \u1112\u1161\u11ab ＦＵＬＬ 。 "
    "🏠 ⛰️ 👩‍🎨 🇯🇵 👍🏽 ’s “x” — … © ™ "
    "<|endoftext|> <|startoftext|> <|end supercalifragilisticexpialidocious aaaaaaaaaaaaaaaaa"
).split()
GAPS = [" "] * 8 + ["", "", ", ", "  ", "\t", "\n", "\r\n", "\u00a0", "\u3000", "\u200b", "\u2028", "\x85", "\x1f"]
# Blocks that every recent version of Unicode agrees on.
BLOCKS = [(0x21, 0x7E), (0xA0, 0x24F), (0x300, 0x36F), (0x391, 0x4FF), (0x2000, 0x2064), (0x3041, 0x30FF)]
BLOCKS += [(0x4E00, 0x9FA5), (0xAC00, 0xD7A3), (0x1F300, 0x1F64F)]


def varied_prompts(count: int) -> list[str]:
    rng = random.Random(1)

    def word() -> str:
        if rng.random() < 0.8:
            return rng.choice(WORDS)
        return "".join(chr(rng.randint(*rng.choice(BLOCKS))) for _ in range(rng.randint(1, 4)))

    prompts = ["", " ", *WORDS]
    while len(prompts) < count:
        prompts.append("".join(word() + rng.choice(GAPS) for _ in range(rng.randint(2, 6))))
    return prompts
