#include "target/image.h"

#include <libelf.h>

#include "base/ranges.h"

enum {
    MOST_DYNAMIC_ENTRIES = 1024,
    MOST_CHAIN_STEPS = 4096,
    MOST_NOTES = 64,
    VERSION_HIDDEN = 0x8000,
};

struct gnu_hash_header {
    uint32_t buckets, first_symbol, bloom_words, bloom_shift;
};

struct sysv_hash_header {
    uint32_t buckets, symbols;
};

/* glibc relocates these entries in place; musl, and glibc on some machines, do not. */
static hs_addr table_address(const struct hs_image *image, uint64_t value)
{
    return hs_range_contains(image->range, value) ? value : value + image->bias;
}

static void read_dynamic(struct hs_image *image, const Elf64_Phdr *segment)
{
    for (size_t index = 0; index < HS_MIN(segment->p_memsz / sizeof(Elf64_Dyn), MOST_DYNAMIC_ENTRIES);
         index++) {
        Elf64_Dyn entry;
        hs_addr address = image->bias + segment->p_vaddr + index * sizeof(entry);
        if (!hs_read(image->memory, address, &entry, sizeof(entry)) || entry.d_tag == DT_NULL)
            return;
        hs_addr table = table_address(image, entry.d_un.d_ptr);
        if (entry.d_tag == DT_SYMTAB)
            image->symbols = table;
        else if (entry.d_tag == DT_STRTAB)
            image->strings = table;
        else if (entry.d_tag == DT_STRSZ)
            image->strings_size = entry.d_un.d_val;
        else if (entry.d_tag == DT_GNU_HASH)
            image->gnu_hash = table;
        else if (entry.d_tag == DT_HASH)
            image->sysv_hash = table;
        else if (entry.d_tag == DT_VERSYM)
            image->versions = table;
        else if (entry.d_tag == DT_DEBUG || (entry.d_tag == DT_FLAGS_1 && entry.d_un.d_val & DF_1_PIE))
            image->is_executable = true;
    }
}

static bool measure(struct hs_image *image, hs_addr start)
{
    image->range = (struct hs_range){start, start};
    for (size_t index = 0; index < image->segment_count; index++) {
        const Elf64_Phdr *segment = &image->segments[index];
        if (segment->p_type != PT_LOAD)
            continue;
        if (image->range.end == start)
            image->bias = start - (segment->p_vaddr - segment->p_offset);
        hs_addr address = image->bias + segment->p_vaddr;
        if (address < start || address >= HS_ADDRESS_LIMIT || segment->p_memsz > HS_ADDRESS_LIMIT - address)
            return false;
        image->range.end = HS_MAX(image->range.end, hs_align_up(address + segment->p_memsz, HS_GRANULE));
    }
    return image->range.end > start;
}

bool hs_image_read(struct hs_image *image, struct hs_memory *memory, hs_addr start)
{
    Elf64_Ehdr header;
    if (!hs_read(memory, start, &header, sizeof(header)) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        header.e_ident[EI_CLASS] != ELFCLASS64 || (header.e_type != ET_EXEC && header.e_type != ET_DYN) ||
        header.e_phentsize != sizeof(Elf64_Phdr) || header.e_phnum > HS_IMAGE_MOST_SEGMENTS)
        return false;
    *image = (struct hs_image){
        .memory = memory, .segment_count = header.e_phnum, .is_executable = header.e_type == ET_EXEC};
    if (!hs_read(memory, start + header.e_phoff, image->segments, header.e_phnum * sizeof(Elf64_Phdr)) ||
        !measure(image, start))
        return false;
    for (size_t index = 0; index < image->segment_count; index++)
        if (image->segments[index].p_type == PT_DYNAMIC)
            read_dynamic(image, &image->segments[index]);
    return true;
}

static bool string_is(struct hs_memory *memory, hs_addr address, const char *string)
{
    for (;; address++, string++) {
        const uint8_t *byte = hs_memory_at(memory, address);
        if (!byte || *byte != (uint8_t)*string)
            return false;
        if (!*string)
            return true;
    }
}

static bool defines(const struct hs_image *image, uint64_t index, const char *name, Elf64_Sym *symbol)
{
    if (!hs_read(image->memory, image->symbols + index * sizeof(*symbol), symbol, sizeof(*symbol)) ||
        symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS ||
        ELF64_ST_TYPE(symbol->st_info) == STT_TLS ||
        !string_is(image->memory, image->strings + symbol->st_name, name))
        return false;
    Elf64_Half version = 0;
    return !image->versions ||
           !hs_read(image->memory, image->versions + index * sizeof(version), &version, sizeof(version)) ||
           !(version & VERSION_HIDDEN);
}

static bool find_gnu(const struct hs_image *image, const char *name, Elf64_Sym *symbol)
{
    struct gnu_hash_header table;
    if (!hs_read(image->memory, image->gnu_hash, &table, sizeof(table)) || !table.buckets)
        return false;
    uint32_t hash = (uint32_t)elf_gnu_hash(name);
    hs_addr buckets = image->gnu_hash + sizeof(table) + table.bloom_words * sizeof(Elf64_Xword);
    hs_addr chain = buckets + table.buckets * sizeof(uint32_t);
    uint32_t index = 0;
    if (!hs_read_u32(image->memory, buckets + hash % table.buckets * sizeof(uint32_t), &index) || !index ||
        index < table.first_symbol)
        return false;
    /* The lowest bit of a stored hash marks the end of its chain. */
    uint32_t stored = 0;
    for (int step = 0; step < MOST_CHAIN_STEPS && !(stored & 1); step++, index++) {
        if (!hs_read_u32(image->memory, chain + (index - table.first_symbol) * sizeof(uint32_t), &stored))
            return false;
        if ((stored | 1) == (hash | 1) && defines(image, index, name, symbol))
            return true;
    }
    return false;
}

static bool find_sysv(const struct hs_image *image, const char *name, Elf64_Sym *symbol)
{
    struct sysv_hash_header table;
    if (!hs_read(image->memory, image->sysv_hash, &table, sizeof(table)) || !table.buckets)
        return false;
    hs_addr buckets = image->sysv_hash + sizeof(table);
    hs_addr chain = buckets + table.buckets * sizeof(uint32_t);
    hs_addr link = buckets + elf_hash(name) % table.buckets * sizeof(uint32_t);
    for (int step = 0; step < MOST_CHAIN_STEPS; step++) {
        uint32_t index = 0;
        if (!hs_read_u32(image->memory, link, &index) || index == STN_UNDEF || index >= table.symbols)
            return false;
        if (defines(image, index, name, symbol))
            return true;
        link = chain + index * sizeof(uint32_t);
    }
    return false;
}

bool hs_image_symbol(const struct hs_image *image, const char *name, Elf64_Sym *symbol)
{
    if (!image->symbols || !image->strings)
        return false;
    if (image->gnu_hash)
        return find_gnu(image, name, symbol);
    return image->sysv_hash && find_sysv(image, name, symbol);
}

/* Only the hash table tells how many symbols there are. `end` gets the end of that table. */
static uint64_t count_symbols(const struct hs_image *image, hs_addr *end)
{
    struct sysv_hash_header sysv;
    struct gnu_hash_header gnu;
    if (!image->gnu_hash && hs_read(image->memory, image->sysv_hash, &sysv, sizeof(sysv))) {
        *end = image->sysv_hash + sizeof(sysv) + ((uint64_t)sysv.buckets + sysv.symbols) * sizeof(uint32_t);
        return sysv.symbols;
    }
    if (!hs_read(image->memory, image->gnu_hash, &gnu, sizeof(gnu)))
        return 0;
    hs_addr buckets = image->gnu_hash + sizeof(gnu) + gnu.bloom_words * sizeof(Elf64_Xword);
    uint64_t count = gnu.first_symbol;
    uint32_t word = 0;
    for (uint32_t bucket = 0;
         bucket < gnu.buckets && hs_read_u32(image->memory, buckets + bucket * sizeof(word), &word); bucket++)
        count = HS_MAX(count, word);
    *end = buckets + (gnu.buckets + count - gnu.first_symbol) * sizeof(word);
    word = 0;
    for (int step = 0; step < MOST_CHAIN_STEPS && !(word & 1) && hs_read_u32(image->memory, *end, &word);
         step++, count++)
        *end += sizeof(word);
    return count;
}

static void add_table(const struct hs_image *image, hs_addr start, uint64_t size, hs_ranges *ranges)
{
    struct hs_range range = hs_range_common(image->range, (struct hs_range){start, start + size});
    if (start && hs_range_size(range))
        hs_vec_push(ranges, range);
}

void hs_image_table_ranges(const struct hs_image *image, hs_ranges *ranges)
{
    hs_addr hash = image->gnu_hash ? image->gnu_hash : image->sysv_hash;
    hs_addr hash_end = hash;
    uint64_t count = count_symbols(image, &hash_end);
    add_table(image, image->range.start, HS_GRANULE, ranges);
    add_table(image, hash, hash_end - hash, ranges);
    add_table(image, image->symbols, count * sizeof(Elf64_Sym), ranges);
    add_table(image, image->versions, count * sizeof(Elf64_Half), ranges);
    add_table(image, image->strings, image->strings_size, ranges);
    for (const Elf64_Phdr *segment = image->segments; segment < image->segments + image->segment_count;
         segment++)
        if (segment->p_type == PT_DYNAMIC || segment->p_type == PT_NOTE || segment->p_type == PT_PHDR)
            add_table(image, image->bias + segment->p_vaddr, segment->p_memsz, ranges);
}

static size_t build_id_in(const struct hs_image *image, const Elf64_Phdr *segment, uint8_t *bytes,
                          size_t capacity)
{
    uint64_t alignment = segment->p_align == sizeof(uint64_t) ? sizeof(uint64_t) : sizeof(uint32_t);
    hs_addr start = image->bias + segment->p_vaddr;
    hs_addr next = start;
    for (int count = 0; count < MOST_NOTES && next - start < segment->p_filesz; count++) {
        Elf64_Nhdr note;
        if (!hs_read(image->memory, next, &note, sizeof(note)))
            return 0;
        hs_addr content = hs_align_up(next + sizeof(note) + note.n_namesz, alignment);
        if (note.n_type == NT_GNU_BUILD_ID && string_is(image->memory, next + sizeof(note), ELF_NOTE_GNU))
            return note.n_descsz <= capacity && hs_read(image->memory, content, bytes, note.n_descsz)
                       ? note.n_descsz
                       : 0;
        next = hs_align_up(content + note.n_descsz, alignment);
    }
    return 0;
}

size_t hs_image_build_id(const struct hs_image *image, uint8_t *bytes, size_t capacity)
{
    size_t length = 0;
    for (size_t index = 0; index < image->segment_count && !length; index++)
        if (image->segments[index].p_type == PT_NOTE)
            length = build_id_in(image, &image->segments[index], bytes, capacity);
    return length;
}
