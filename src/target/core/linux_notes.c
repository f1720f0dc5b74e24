#include "target/core/linux_notes.h"

#include <elf.h>
#include <signal.h>
#include <sys/procfs.h>

#include "target/core/file_mappings.h"
#include "target/core/first_stack.h"

/* Where each machine's NT_PRSTATUS has the registers that we use. The fields before them are alike on all. */
static const struct registers {
    uint16_t machine;
    int stack_pointer, thread_pointer;
} REGISTERS[] = {
    {EM_X86_64, 19, 21},
    {EM_AARCH64, 31, -1}, /* in NT_ARM_TLS */
    {EM_PPC64, 1, 13},
    {EM_RISCV, 2, 4},
};

static const struct hs_note *find_note(const struct hs_elf_core *core, uint32_t type)
{
    hs_vec_each (note, &core->notes)
        if (note->type == type && strcmp(note->owner, "CORE") == 0)
            return note;
    return NULL;
}

static uint64_t auxiliary_value(const struct hs_elf_core *core, uint64_t key)
{
    const struct hs_note *note = find_note(core, NT_AUXV);
    for (uint64_t at = 0; note && at < note->content.size; at += sizeof(Elf64_auxv_t))
        if (hs_span_word(note->content, at) == key)
            return hs_span_word(note->content, at + offsetof(Elf64_auxv_t, a_un));
    return 0;
}

static uint64_t register_value(struct hs_span status, int index)
{
    return index < 0 ? 0
                     : hs_span_word(status, offsetof(prstatus_t, pr_reg) + (size_t)index * sizeof(uint64_t));
}

/* gcore records whatever stopped the process for gdb, which need not have ended it. */
static bool is_fatal(const struct hs_elf_core *core, int signal)
{
    static const int DUMPING[] = {SIGQUIT, SIGILL,  SIGABRT, SIGBUS, SIGFPE,
                                  SIGSEGV, SIGXCPU, SIGXFSZ, SIGSYS};
    for (size_t index = 0; index < HS_COUNT(DUMPING); index++)
        if (signal == DUMPING[index])
            return true;
    bool is_from_gdb = false;
    hs_vec_each (note, &core->notes)
        is_from_gdb |=
            strcmp(note->owner, "GDB") == 0 || (note == core->notes.items && note->type != NT_PRSTATUS);
    return signal == SIGTRAP && !is_from_gdb;
}

static void add_thread(const struct hs_elf_core *core, struct hs_span content, struct hs_target *target)
{
    prstatus_t status = {0};
    memcpy(&status, content.bytes, HS_MIN(content.size, offsetof(prstatus_t, pr_reg)));
    if (!target->threads.count && is_fatal(core, status.pr_cursig))
        target->process.signal = status.pr_cursig;
    struct hs_thread thread = {.id = status.pr_pid};
    for (size_t index = 0; index < HS_COUNT(REGISTERS); index++) {
        if (REGISTERS[index].machine != core->machine)
            continue;
        thread.stack_pointer = register_value(content, REGISTERS[index].stack_pointer);
        thread.thread_pointer = register_value(content, REGISTERS[index].thread_pointer);
    }
    hs_vec_push(&target->threads, thread);
}

static void read_threads(const struct hs_elf_core *core, struct hs_target *target)
{
    hs_vec_each (note, &core->notes) {
        if (note->type == NT_PRSTATUS && strcmp(note->owner, "CORE") == 0)
            add_thread(core, note->content, target);
        if (note->type == NT_ARM_TLS && strcmp(note->owner, "LINUX") == 0 && target->threads.count)
            hs_vec_last(&target->threads)->thread_pointer = hs_span_word(note->content, 0);
    }
}

static void read_process(const struct hs_elf_core *core, struct hs_target *target)
{
    const struct hs_note *note = find_note(core, NT_PRPSINFO);
    prpsinfo_t facts;
    if (!note || note->content.size < sizeof(facts))
        return;
    memcpy(&facts, note->content.bytes, sizeof(facts));
    size_t length = strnlen(facts.pr_psargs, sizeof(facts.pr_psargs));
    while (length && facts.pr_psargs[length - 1] == ' ')
        length--;
    target->process.pid = facts.pr_pid;
    target->process.user_id = facts.pr_uid;
    target->process.command = hs_arena_printf(&target->arena, "%.*s", (int)length, facts.pr_psargs);
}

/* NT_FILE: a count, the unit of offsets, a (start, end, offset) for each mapping, and then their names. */
static void read_files(struct hs_span table, struct hs_arena *arena, hs_mappings *files)
{
    const size_t word = sizeof(uint64_t);
    const size_t first_entry = 2 * word;
    const size_t entry_size = 3 * word;
    uint64_t count = hs_span_word(table, 0);
    if (count > table.size / entry_size)
        return;
    uint64_t name_at = first_entry + count * entry_size;
    for (uint64_t index = 0; index < count && name_at < table.size; index++) {
        uint64_t entry = first_entry + index * entry_size;
        const char *name = (const char *)table.bytes + name_at;
        if (!memchr(name, '\0', table.size - name_at))
            return;
        name_at += strlen(name) + 1;
        struct hs_range range = {hs_span_word(table, entry), hs_span_word(table, entry + word)};
        uint64_t offset = hs_span_word(table, entry + 2 * word) * hs_span_word(table, word);
        hs_vec_push(files, hs_file_mapping(arena, range, offset, name));
    }
}

void hs_linux_notes_decode(const struct hs_elf_core *core, struct hs_target *target)
{
    uint64_t page_size = auxiliary_value(core, AT_PAGESZ);
    if (page_size > HS_GRANULE && page_size <= HS_GIB && (page_size & (page_size - 1)) == 0)
        target->page_size = page_size;
    read_process(core, target);
    read_threads(core, target);

    HS_AUTO_VEC hs_mappings files = {0};
    const struct hs_note *table = find_note(core, NT_FILE);
    if (table)
        read_files(table->content, &target->arena, &files);
    hs_file_mappings_merge(&files, core, &target->mappings);

    const struct hs_mapping *program = hs_target_mapping_at(target, auxiliary_value(core, AT_PHDR));
    if (program && program->flags & HS_MAPPING_FILE)
        target->process.executable = program->name;
    hs_first_stack_read(core, auxiliary_value(core, AT_RANDOM), target);
}
