// Preloaded, it tells Python of every sync. SQLite's own cannot be seen any other way.
void (*on_sync)(int descriptor);

int fsync(int descriptor) {
    if (on_sync) on_sync(descriptor);
    return 0;
}

int fdatasync(int descriptor) { return fsync(descriptor); }
