"""Where runs live: a folder or an S3 prefix, behind one contract."""

from gatsy.errors import InputError
from gatsy.store.base import Store


def open_store(location: str) -> Store:
    scheme, _, rest = location.partition("://")
    if scheme in ("s3", "s3a"):
        from gatsy.store.s3 import S3Store

        return S3Store(rest.rstrip("/"))
    if rest and scheme != "file":
        raise InputError(f"{scheme}:// is no kind of store. Use a folder or an s3:// address.")
    from gatsy.store.folder import FolderStore

    return FolderStore(rest if scheme == "file" else location)
