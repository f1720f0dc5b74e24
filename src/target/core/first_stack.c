#include "target/core/first_stack.h"

#include "base/text.h"
#include "target/proc/proc.h"

#define WORD sizeof(uint64_t)
#define MOST_TEXT_BYTES HS_MIB
#define MOST_WORDS (64 * HS_KIB)

/*
 * Upwards, the stack holds: argc, the arguments' pointers, NULL, the environment's pointers, NULL, the
 * auxiliary vector, the random bytes, and the strings.
 */
struct stack {
    struct hs_span bytes;
    hs_addr start, strings;
};

static uint64_t word_at(const struct stack *stack, hs_addr address)
{
    return hs_span_word(stack->bytes, address - stack->start);
}

/* The first argument's pointer is the lowest word that points at the strings, and it follows its count. */
static hs_addr find_arguments(const struct stack *stack)
{
    hs_addr top = hs_align_down(stack->strings, WORD);
    uint64_t since_null = 0;
    for (hs_addr at = top; top - at < MOST_WORDS * WORD && at > stack->start; at -= WORD) {
        uint64_t word = word_at(stack, at);
        if (word && word == since_null && word_at(stack, at + WORD) > stack->strings)
            return at + WORD;
        bool is_string = word > stack->strings && word - stack->start < stack->bytes.size;
        since_null = !word ? 0 : is_string && since_null != UINT64_MAX ? since_null + 1 : UINT64_MAX;
    }
    return 0;
}

/* Appends the strings of a NULL-terminated array, each ended by `separator`, and gives what follows it. */
static hs_addr append_strings(const struct stack *stack, hs_addr array, char separator, struct hs_text *text)
{
    for (size_t count = 0; word_at(stack, array) && count < MOST_WORDS; count++, array += WORD) {
        uint64_t offset = word_at(stack, array) - stack->start;
        const char *string = (const char *)hs_span_at(stack->bytes, offset, 1);
        if (!string || text->count >= MOST_TEXT_BYTES)
            continue;
        hs_text_append_bytes(text, string,
                             strnlen(string, HS_MIN(stack->bytes.size - offset, MOST_TEXT_BYTES)));
        hs_text_append_bytes(text, &separator, 1);
    }
    return array + WORD;
}

void hs_first_stack_read(const struct hs_elf_core *core, hs_addr random_bytes, struct hs_target *target)
{
    struct hs_mapping *mapping = (struct hs_mapping *)hs_target_mapping_at(target, random_bytes);
    if (!mapping || mapping->flags & HS_MAPPING_FILE)
        return;
    mapping->name = "[stack]";
    struct stack stack = {hs_elf_core_bytes_from(core, mapping->range.start), mapping->range.start,
                          random_bytes};
    hs_addr arguments = find_arguments(&stack);
    if (!arguments)
        return;
    HS_AUTO_TEXT struct hs_text command = {0};
    HS_AUTO_TEXT struct hs_text environment = {0};
    append_strings(&stack, append_strings(&stack, arguments, ' ', &command), '\0', &environment);
    if (command.count)
        target->process.command =
            hs_arena_printf(&target->arena, "%.*s", (int)command.count - 1, command.items);
    target->process.rank = hs_environ_rank(hs_text_string(&environment), environment.count);
}
