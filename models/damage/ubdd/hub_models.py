"""The public models that U-BDD uses, by their role. Standard library only."""

DEFAULTS = {
    "detector": "IDEA-Research/grounding-dino-tiny",
    "segmenter": "facebook/sam-vit-base",
    "vision_language": "google/siglip-base-patch16-224",
    "features": "facebook/dinov2-small",
    "student": "facebook/detr-resnet-50",
}
PAPER = DEFAULTS | {"segmenter": "facebook/sam-vit-huge", "vision_language": "openai/clip-vit-large-patch14-336"}

# Any other model is taken from its main branch.
REVISIONS = {
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",  # pragma: allowlist secret
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",  # pragma: allowlist secret
    "facebook/sam-vit-base": "70c1a07f894ebb5b307fd9eaaee97b9dfc16068f",  # pragma: allowlist secret
    "facebook/sam-vit-huge": "87aecf0df4ce6b30cd7de76e87673c49644bdf67",  # pragma: allowlist secret
    "facebook/sam2.1-hiera-tiny": "de431c4043854a71d8101e17995dfe596bf101a5",  # pragma: allowlist secret
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",  # pragma: allowlist secret
}


def folder_name(hub_id: str) -> str:
    return hub_id.replace("/", "--")
