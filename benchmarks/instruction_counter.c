/* A plugin for qemu-arm 7.2 that counts a process's instructions in the eight bytes of the file FOLDER/PID.
 *
 * Load it with QEMU_PLUGIN=instruction_counter.so,folder=FOLDER. Debian ships no header for plugins.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define INLINE_ADD_U64 0

struct block;
size_t qemu_plugin_tb_n_insns(const struct block *block);
void qemu_plugin_register_vcpu_tb_exec_inline(struct block *block, int operation, void *address, uint64_t value);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, void (*callback)(uint64_t, struct block *));

int qemu_plugin_version = 1;
static uint64_t *count;

static void on_translation(uint64_t plugin, struct block *block) {
    qemu_plugin_register_vcpu_tb_exec_inline(block, INLINE_ADD_U64, count, qemu_plugin_tb_n_insns(block));
}

int qemu_plugin_install(uint64_t plugin, const void *info, int argc, char **argv) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%d", strchr(argv[0], '=') + 1, getpid());
    int file = open(path, O_RDWR | O_CREAT, 0644);
    if (file < 0 || ftruncate(file, sizeof *count))
        return 1;
    count = mmap(NULL, sizeof *count, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    qemu_plugin_register_vcpu_tb_trans_cb(plugin, on_translation);
    return count == MAP_FAILED;
}
