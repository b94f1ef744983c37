from service.rig import rig, store, url  # noqa: F401
