"""A folder that can lose power, by way of tests/tools/power_loss.c."""
import shutil

from harness import preloading


class Disk:
    """What is in `folder` now counts as synced. So does what programs with `env` sync later."""

    def __init__(self, folder, durable):
        self.folder, self.durable = folder, durable
        self.env = preloading("power_loss", DURABLE=durable)
        self._sync_all()

    def _sync_all(self):
        shutil.rmtree(self.durable, ignore_errors=True)
        self.durable.mkdir()
        for path in self.folder, *self.folder.rglob("*"):
            copy = self.durable / str(path.stat().st_ino)
            if path.is_dir():
                copy.write_text("".join(f"{one.stat().st_ino} {'d' if one.is_dir() else 'f'} "
                                        f"{one.name}\n" for one in path.iterdir()))
            else:
                shutil.copyfile(path, copy)

    def _synced(self, inode):
        copy = self.durable / str(inode)
        return copy.read_bytes() if copy.exists() else b""

    def _restore(self, folder, inode):
        for line in self._synced(inode).decode().splitlines():
            inode, kind, name = line.split(" ", 2)
            if kind == "d":
                (folder / name).mkdir(0o700)
                self._restore(folder / name, inode)
            else:
                (folder / name).touch(0o600)
                (folder / name).write_bytes(self._synced(inode))

    def lose_power(self):
        """Drops every write that was not synced. Nothing may be using the folder."""
        for path in self.folder.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        self._restore(self.folder, self.folder.stat().st_ino)
        self._sync_all()
