"""Loads the hooks, and then imports the user's own sitecustomize.

Every Python that the job starts runs this file, so its syntax is that of Python 2.7. Coverage may have started before
it, and so it is one block that coverage leaves out.
"""

if __name__ == "sitecustomize":  # pragma: no cover
    import os
    import sys

    def _load_hooks(package_folder):
        # type: (str) -> None
        is_supported = sys.version_info >= (3, 10) and sys.implementation.name == "cpython" and "t" not in sys.abiflags
        is_disabled = os.environ.get("STALLWATCH_DISABLE", "") not in ("", "0")
        if not is_supported or is_disabled or "_stallwatch" in sys.modules:
            return
        # Use a private name, because the job may have no stallwatch installed, or another version.
        package = type(sys)("_stallwatch")
        package.__path__ = [package_folder]
        sys.modules["_stallwatch"] = package
        native = __import__("_stallwatch._native")._native
        native.call_untraced(lambda: __import__("_stallwatch.hooks").hooks.start())
        is_trial = "STALLWATCH_TRIAL" in os.environ
        if is_trial or os.environ.get("STALLWATCH_SETTINGS"):
            __import__("_stallwatch.settings").settings.start(os.environ.get("STALLWATCH_SETTINGS", ""), is_trial)
        if is_trial:
            __import__("_stallwatch.trials").trials.start()

    _here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _here]
    sys.path_importer_cache.pop(_here, None)
    try:
        _load_hooks(os.path.dirname(_here))
    except Exception:  # The recorder notices and reports a Python without hooks.
        pass

    # If the user has none, this raises the very ImportError that `site` expects and ignores.
    _kept_alive = sys.modules.pop("sitecustomize")
    __import__("sitecustomize")
