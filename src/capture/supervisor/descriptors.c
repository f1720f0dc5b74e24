#include "capture/supervisor/descriptors.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    DECIMAL = 10
};

void hs_fill_standard_streams(void)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR | O_CLOEXEC) < 0)
            return;
}

void hs_close_descriptors(const int *kept, size_t count)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return;
    for (const struct dirent *entry = NULL; (entry = readdir(folder));) {
        int file = (int)strtol(entry->d_name, NULL, DECIMAL);
        bool is_kept = *entry->d_name == '.' || file == STDERR_FILENO || file == dirfd(folder);
        for (size_t index = 0; index < count; index++)
            is_kept |= file == kept[index];
        if (!is_kept)
            close(file);
    }
    closedir(folder);
    hs_fill_standard_streams();
}
