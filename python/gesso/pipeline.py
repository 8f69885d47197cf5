"""All of diffusers' Stable Diffusion pipelines, as one class."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from PIL import Image

from gesso._arguments import Arguments, requests_for, without_unsupported
from gesso._loading import Loaded
from gesso._model import Request
from gesso._options import Path, integer, listed, number, wrong_type
from gesso._progress import Bars
from gesso._steps import OlderCallback, StepCallback, Steps
from gesso._work import Progress
from gesso.errors import CancelledError, UnsupportedError
from gesso.parts import without_hub_settings
from gesso.pictures import Painted, PictureLike
from gesso.schedulers import own_scheduler, sampling_fields

DEFAULT_MODEL = "stable-diffusion-v1-5/stable-diffusion-v1-5"
OUTPUT_TYPES = ("pil", "np", "latent")

Pictures = PictureLike | Sequence[PictureLike]


@dataclass(frozen=True)
class PipelineOutput:
    """With an output_type other than "pil", `images` is one array."""

    images: list[Image.Image]
    nsfw_content_detected: None = None  # there is no content filter

    def __iter__(self) -> Iterator[Any]:
        return iter((self.images, self.nsfw_content_detected))

    def __getitem__(self, key: int | str) -> Any:
        return vars(self)[key] if isinstance(key, str) else tuple(self)[key]


@dataclass(frozen=True)
class _Job:
    """A request, and how its pipeline is to be set up. After denoising_end, it stands in for the latents."""

    pipeline: "Pipeline"
    request: Request
    clip_skip: int
    lora_scale: float


def _as_output(painted: Sequence[Painted], output_type: str) -> Any:
    if output_type == "pil":
        return [picture.as_pil() for picture in painted]
    if output_type == "np":
        return np.stack([picture.pixels for picture in painted]).astype(np.float32) / 255
    return np.concatenate([picture.latents for picture in painted])


def _lora_scale(cross_attention_kwargs: Mapping[str, float] | None) -> float:
    if not isinstance(cross_attention_kwargs, Mapping | None):
        raise wrong_type("cross_attention_kwargs", "a dict", cross_attention_kwargs)
    given = dict(cross_attention_kwargs or {})
    scale = number("the scale", given.pop("scale", 1))
    if given:
        raise UnsupportedError(f"of cross_attention_kwargs gesso takes only 'scale', not {', '.join(given)}")
    return scale


class Pipeline(Loaded):
    """Paints pictures with any model that `gesso generate -m` takes.

    `controlnet` is one ControlNet or a list. `options` are from_pretrained's, such as `torch_dtype`, and the fields of
    gesso_open_options, such as `device`, `threads`, `vae` and `lora_dir`. Calls from several threads take turns.
    """

    def __init__(
        self,
        model: Path = DEFAULT_MODEL,
        *,
        controlnet: Path | Sequence[Path] | None = None,
        scheduler: Any = None,
        **options: Any,
    ) -> None:
        super().__init__(model, controlnet, options)
        own = own_scheduler(self._source, self.info)
        self.scheduler: Any = scheduler or own
        self.num_timesteps = 0  # the steps of the pass that is running
        self._own_config = dict(own.config)
        self._vae_tiling = False
        self._interrupt = False  # diffusers has callbacks set this

    @classmethod
    def from_pretrained(cls, model: Path, **options: Any) -> "Pipeline":
        return cls(model, **without_hub_settings(options))

    from_single_file = from_pretrained

    def enable_vae_tiling(self) -> None:
        self._vae_tiling = True

    def disable_vae_tiling(self) -> None:
        self._vae_tiling = False

    def __call__(
        self,
        prompt: str | Sequence[str],
        image: Pictures | None = None,
        mask_image: Pictures | None = None,
        *,
        negative_prompt: str | Sequence[str] | None = None,
        height: int | None = None,
        width: int | None = None,
        num_inference_steps: int | None = None,
        guidance_scale: float | None = None,
        guidance_rescale: float = 0.0,
        num_images_per_prompt: int | None = 1,
        generator: Any = None,
        seed: int | None = None,
        eta: float | None = None,
        sigmas: Sequence[float] | None = None,
        clip_skip: int | None = None,
        cross_attention_kwargs: Mapping[str, float] | None = None,
        strength: float | None = None,
        padding_mask_crop: int | None = None,
        noise_level: int | None = None,
        control_image: Pictures | None = None,
        controlnet_conditioning_scale: float | Sequence[float] | None = None,
        control_guidance_start: float | Sequence[float] = 0.0,
        control_guidance_end: float | Sequence[float] = 1.0,
        control_filter: str | Sequence[str] = "none",
        refiner: "Pipeline | None" = None,
        denoising_end: float | None = None,
        denoising_start: float | None = None,
        output_type: Literal["pil", "np", "latent"] = "pil",
        return_dict: bool = True,
        callback_on_step_end: StepCallback | None = None,
        callback_on_step_end_tensor_inputs: Sequence[str] = (),
        callback: OlderCallback | None = None,
        callback_steps: int = 1,
        **options: Any,
    ) -> PipelineOutput:
        """The arguments are diffusers', and so are the defaults of those that are None.

        `seed`, `control_filter` and `refiner` are gesso's own, as are `options`: the other fields of
        gesso_generate_options, such as `sampler`, `hires_scale` and `mask_blur`. The result also serves as the tuple
        that return_dict=False asks for.
        """
        if output_type not in OUTPUT_TYPES:
            raise ValueError(f"output_type must be one of {', '.join(OUTPUT_TYPES)}, not {output_type!r}")
        if not isinstance(refiner, Pipeline | None):
            raise wrong_type("refiner", "a Pipeline", refiner)
        steps = Steps(callback_on_step_end, callback_on_step_end_tensor_inputs, callback, callback_steps)
        own = without_unsupported(options, prompt, negative_prompt)
        fields = {"guidance_rescale": guidance_rescale, "sigmas": sigmas, "noise_level": noise_level}
        fields |= {"refiner_at": denoising_end, "vae_tiling": self._vae_tiling, **self._sampling(own, eta), **own}
        arguments = Arguments(
            prompt=prompt,
            negative_prompt=negative_prompt,
            image=image,
            mask_image=mask_image,
            control_image=control_image,
            width=width,
            height=height,
            steps=num_inference_steps,
            guidance=guidance_scale,
            strength=strength,
            per_prompt=num_images_per_prompt,
            generator=generator,
            seed=seed,
            padding=padding_mask_crop,
            control_scale=controlnet_conditioning_scale,
            control_start=control_guidance_start,
            control_end=control_guidance_end,
            control_filter=control_filter,
            fields=fields,
        )
        if denoising_start is not None:
            jobs, refiner = self._take_over(arguments, denoising_start), self
        else:
            setup = integer("clip_skip", clip_skip or 0), _lora_scale(cross_attention_kwargs)
            jobs = [_Job(self, request, *setup) for request in requests_for(arguments, self.info, len(self._nets))]
        for job in jobs:
            job.request.check()
        if refiner is None and denoising_end is not None and denoising_end < 1:
            return self._hand_over(jobs, output_type)
        self._interrupt = False
        painted = [picture for job in jobs for picture in self._paint(job, refiner, steps)]
        return PipelineOutput(_as_output(painted, output_type))

    def _sampling(self, own: Mapping[str, Any], eta: float | None) -> dict[str, Any]:
        """A sampler that is named in the call replaces the scheduler."""
        if own.get("sampler") is not None:
            return {"eta": eta}
        fields = sampling_fields(self.scheduler, self._own_config, self.info)
        return fields | {"eta": eta or 0.0} if fields["sampler"] in ("ddim", "tcd") else fields

    # The library runs a base and its refiner in one call. So the base's call only notes what it was asked for.

    def _hand_over(self, jobs: Sequence[_Job], output_type: str) -> PipelineOutput:
        if output_type != "latent":
            raise UnsupportedError("denoising_end needs refiner=, or output_type='latent' for a refiner to go on from")
        pending: list[Any] = [
            replace(job, request=job.request.picture(index)) for job in jobs for index in range(job.request.count)
        ]
        return PipelineOutput(pending)

    def _take_over(self, arguments: Arguments, start: float) -> list[_Job]:
        jobs = listed(arguments.image)
        if not jobs or not all(isinstance(job, _Job) for job in jobs):
            raise UnsupportedError("denoising_start needs, as its image, what a call with denoising_end returned")
        stated = {
            "prompt": ("prompt", arguments.prompt),
            "negative_prompt": ("negative_prompt", arguments.negative_prompt),
            "steps": ("num_inference_steps", arguments.steps),
            "cfg_scale": ("guidance_scale", arguments.guidance),
            "refiner_at": ("denoising_start", start),
        }
        for field, (name, value) in stated.items():
            if value is not None and any(job.request.fields[field] not in listed(value) for job in jobs):
                raise UnsupportedError(f"a refiner goes on with its base's settings, so its {name} cannot differ")
        return jobs

    def _paint(self, job: _Job, refiner: "Pipeline | None", steps: Steps) -> list[Painted]:
        def listen(progress: Progress) -> None:
            bars(progress)
            if progress.stage == "sample" and progress.done:
                self.num_timesteps = progress.total
                steps.finished(self, progress.done - 1)
            if self._interrupt:
                raise CancelledError("the pipeline was interrupted")

        base = job.pipeline
        if refiner:
            refiner._prepare()
        with base._lock, Bars(self._bar_config) as bars:
            base._prepare(job.clip_skip, job.lora_scale)
            request = replace(job.request, nets=base._nets, refiner=refiner._model if refiner else None)
            return base._model.paint(request, listen, steps.on_preview)
