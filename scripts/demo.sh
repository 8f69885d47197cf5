#!/bin/sh
# demo.sh BUILD_FOLDER: paints a first picture. MODEL and PROMPT in the environment change it.
set -eu
gesso=$1/gesso
prompt=${PROMPT:-a red house on a green hill at sunset}
model=${MODEL:-stable-diffusion-v1-5/stable-diffusion-v1-5}

# Inspecting a model fetches it, so a refusal shows here, apart from any other failure.
if [ -z "${MODEL:-}" ]; then
    echo "Fetching $model (2.1 GB the first time)." >&2
    status=0
    "$gesso" inspect "$model" >/dev/null || status=$?
    [ $status != 130 ] || exit $status
    if [ $status != 0 ]; then
        model=demo
        cat >&2 <<END

The default model could not be had from the hub, for the reason above. Using the demo model instead.
It is not Stable Diffusion: it is a small model built into gesso, which paints simple 128-pixel landscapes.

END
    fi
fi

picture=$("$gesso" generate -m "$model" -p "$prompt" -o "$1/" --prefix demo)
quoted=$(printf '%s' "$model" | sed "/[^A-Za-z0-9_./-]/ { s/'/'\\\\''/g; s/.*/'&'/; }")
cat <<END

Your picture is $picture

Next, try:
  $gesso generate -m $quoted -p "a blue lighthouse by a lake at night" -o lighthouse.png
END
