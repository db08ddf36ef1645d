"""The MuJoCo room: scenes, physics, renderers, tasks and the Gymnasium environments."""
