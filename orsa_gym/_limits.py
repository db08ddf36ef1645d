"""The sizes past which input is refused. docs/formats.md states them."""

MAX_IMAGE_SIDE = 1024  # of a room, as its offscreen buffer, and of a model
MAX_STORED_SIDE = 8192  # of any image that comes in
MAX_SLOTS, MAX_SLOT_SIZE = 64, 4096
MAX_WINDOW, MAX_WIDTH = 64, 512  # of our own models
MAX_COORDINATE = 1e12  # of a pose. Its square must stay far within float32.
MAX_BATCH_SIZE, MAX_TRAINING_VIEWS = 4096, 256
MAX_LABEL = 255  # masks are uint8
MAX_EPISODE_FRAMES = 100_000
MAX_EPISODE_BYTES = 8 * 2**30
MAX_JSON_BYTES = 2**30
MAX_POLICY_LAYERS, MAX_POLICY_WIDTH = 16, 4096
MAX_CAMERAS = 16
