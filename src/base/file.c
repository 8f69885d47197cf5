#include "base/file.h"

#include "base/machine.h"
#include "base/sanitizer.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

bool path_format(file_path *path, gesso_error *err, const char *format, ...) {
    va_list args;
    va_start(args, format);
    const int length = vsnprintf(path->chars, sizeof path->chars, format, args);
    va_end(args);
    return length < PATH_BYTES || FAIL(err, GESSO_INVALID_ARGUMENT, "%.60s...: the path is too long", path->chars);
}

const char *path_basename(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

int path_trimmed_length(const char *path) {
    int length = (int)strlen(path);
    while (length > 1 && path[length - 1] == '/') length--;
    return length;
}

bool path_of_user_cache(file_path *path, gesso_error *err) {
    const char *cache = environment("XDG_CACHE_HOME"), *home = environment("HOME");
    if (cache) return path_format(path, err, "%s", cache);
    if (home) return path_format(path, err, "%s/.cache", home);
    return FAIL(err, GESSO_NOT_FOUND, "there is no cache folder: neither HOME nor XDG_CACHE_HOME is set");
}

path_facts path_examine(const char *path) {
    struct stat s;
    if (stat(path, &s) != 0) return (path_facts){.kind = PATH_MISSING};
    return (path_facts){S_ISDIR(s.st_mode) ? PATH_FOLDER : PATH_FILE,
                        s.st_size,
                        {(int64_t)s.st_ino, s.st_size, s.st_ctim.tv_sec, s.st_ctim.tv_nsec}};
}

bool path_resolve(const char *path, file_path *absolute, gesso_error *err) {
    return realpath(path, absolute->chars) || FAIL_SYSTEM(err, "%s", path);
}

// Not opendir, which could run out of memory and make the folder look empty.
void list_folder(const char *path, name_visitor visit, void *visitor) {
    _Alignas(struct dirent64) char entries[4096];
    const int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) return;
    for (ssize_t size; (size = getdents64(folder, entries, sizeof entries)) > 0;)
        for (const char *at = entries; at < entries + size; at += ((const struct dirent64 *)at)->d_reclen) {
            const char *name = at + offsetof(struct dirent64, d_name);
            if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0) visit(visitor, name);
        }
    close(folder);
}

bool make_parent_folders(const char *path, gesso_error *err) {
    file_path folder;
    if (!path_format(&folder, err, "%s", path)) return false;
    for (char *slash = folder.chars; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        if (path_examine(folder.chars).kind == PATH_MISSING && mkdir(folder.chars, 0777) != 0 && errno != EEXIST)
            return FAIL_SYSTEM(err, "cannot make the folder %s", folder.chars);
        *slash = '/';
    }
    return true;
}

bool make_link(const char *path, const char *target, gesso_error *err) {
    if (!make_parent_folders(path, err)) return false;
    unlink(path);
    return symlink(target, path) == 0 || errno == EEXIST || FAIL_SYSTEM(err, "cannot make the link %s", path);
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    remove(path);
    return 0;
}

void remove_tree(const char *path) {
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static bool map_descriptor(int descriptor, const char *path, bytes *content, gesso_error *err) {
    struct stat s;
    if (fstat(descriptor, &s) != 0) return FAIL_SYSTEM(err, "%s", path);
    if (!S_ISREG(s.st_mode))
        return FAIL(err, GESSO_BAD_FILE, "%s: this is %s", path, S_ISDIR(s.st_mode) ? "a folder" : "not a plain file");
    const void *data = s.st_size ? mmap(NULL, s.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0) : "";
    if (data == MAP_FAILED) return FAIL_SYSTEM(err, "cannot map %s", path);
    *content = (bytes){data, s.st_size};
    guard_tail(data, content->size, true);
    return true;
}

bool file_map(const char *path, bytes *content, gesso_error *err) {
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return FAIL_SYSTEM(err, "%s", path);
    const bool ok = map_descriptor(descriptor, path, content, err);
    close(descriptor);
    return ok;
}

void file_unmap(bytes content) {
    guard_tail(content.data, content.size, false);
    if (content.size) munmap((void *)content.data, content.size);
}

static void advise(const void *data, size_t size, int advice) {
    const size_t skew = (uintptr_t)data % (size_t)sysconf(_SC_PAGESIZE);
    if (size) madvise((char *)data - skew, size + skew, advice);
}

void file_evict(const void *data, size_t size) {
    advise(data, size, MADV_DONTNEED);
}

void file_populate(const void *data, size_t size) {
#ifdef MADV_POPULATE_READ
    advise(data, size, MADV_POPULATE_READ);
#else
    advise(data, size, MADV_WILLNEED);
#endif
}

static int open_nameless(const char *folder) {
#ifdef O_TMPFILE
    if (access("/proc/self/fd", X_OK) == 0) return open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
#endif
    return -1;
}

bool new_file_begin(new_file *file, const char *path, gesso_error *err) {
    struct stat s;
    const bool exists = stat(path, &s) == 0;
    if (!exists && errno == ENAMETOOLONG) return FAIL_SYSTEM(err, "cannot write %s", path);
    if (!*path_basename(path) || (exists && !S_ISREG(s.st_mode)))
        return FAIL(err, GESSO_IO_ERROR, "cannot write %s: it is a folder or a device, not a file", path);
    if (exists ? !path_resolve(path, &file->target, err) : !path_format(&file->target, err, "%s", path)) return false;

    const char *target = file->target.chars;
    file_path folder;
    if (!make_parent_folders(target, err) ||
        !path_format(&folder, err, "%.*s.", (int)(path_basename(target) - target), target) ||
        !path_format(&file->temporary, err, "%sgesso-%016" PRIx64, folder.chars, random_bits()))
        return false;
    file->descriptor = open_nameless(folder.chars);
    file->named = file->descriptor < 0;
    if (file->named) file->descriptor = open(file->temporary.chars, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return file->descriptor >= 0 || FAIL_SYSTEM(err, "cannot write %s", path);
}

bool new_file_write(new_file *file, int64_t offset, const void *data, size_t size, gesso_error *err) {
    for (size_t done = 0; done < size;) {
        const ssize_t written = pwrite(file->descriptor, (const char *)data + done, size - done, offset + done);
        if (written < 0 && errno != EINTR) return FAIL_SYSTEM(err, "cannot write %s", file->target.chars);
        if (written > 0) done += written;
    }
#ifdef SYNC_FILE_RANGE_WRITE
    sync_file_range(file->descriptor, offset, (off_t)size, SYNC_FILE_RANGE_WRITE); // so that little is left for fsync
#endif
    return true;
}

static bool give_name(new_file *file) {
    char self[40];
    snprintf(self, sizeof self, "/proc/self/fd/%d", file->descriptor);
    return file->named || linkat(AT_FDCWD, self, AT_FDCWD, file->temporary.chars, AT_SYMLINK_FOLLOW) == 0;
}

bool new_file_end(new_file *file, bool complete, gesso_error *err) {
    const bool placed = complete && fsync(file->descriptor) == 0 && give_name(file) &&
                        rename(file->temporary.chars, file->target.chars) == 0;
    if (complete && !placed) error_set_system(err, "cannot write %s", file->target.chars);
    if (!placed) unlink(file->temporary.chars);
    close(file->descriptor);
    return placed;
}

bool file_write(const char *path, const void *data, size_t size, gesso_error *err) {
    new_file file;
    return new_file_begin(&file, path, err) && new_file_end(&file, new_file_write(&file, 0, data, size, err), err);
}

bool file_check_writable(const char *path, gesso_error *err) {
    new_file file;
    if (!new_file_begin(&file, path, err)) return false;
    const bool ok = new_file_write(&file, 0, "", 1, err);
    new_file_end(&file, false, err);
    return ok;
}

bool file_try_lock(const char *path, int *descriptor, gesso_error *err) {
    if (!make_parent_folders(path, err)) return false;
    *descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (*descriptor < 0) return FAIL_SYSTEM(err, "cannot write %s", path);
    // A file system without locks counts as unlocked.
    if (flock(*descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        close(*descriptor);
        *descriptor = -1;
    }
    return true;
}

void file_unlock(int descriptor) {
    close(descriptor);
}
