#include "python/frame.h"

#include "python/code.h"

hs_addr hs_py_slot_object(const struct hs_python *python, uint64_t slot, bool *is_borrowed)
{
    uint64_t integer_tag = python->at->constant.slot_is_integer;
    uint64_t borrowed_tag = python->at->constant.slot_is_borrowed;
    *is_borrowed = slot & borrowed_tag;
    return integer_tag && (slot & integer_tag) == integer_tag ? 0 : slot & ~borrowed_tag;
}

static hs_addr code_in(struct hs_python *python, hs_addr frame)
{
    bool is_borrowed = false;
    hs_addr code = hs_py_slot_object(python, hs_py_get(python, frame, python->at->frame_code), &is_borrowed);
    return hs_py_is(python, code, HS_PY_BODY_CODE) ? code : 0;
}

hs_addr hs_py_frame_code(struct hs_python *python, hs_addr frame)
{
    const struct hs_py_fields *at = python->at;
    if (hs_py_frames_are_objects(python))
        return code_in(python, frame);
    uint64_t owner = (uint64_t)hs_py_number(python, frame, at->frame_owner);
    if (owner != at->constant.owned_by_thread && owner != at->constant.owned_by_generator &&
        owner != at->constant.owned_by_frame_object)
        return 0;
    /* The frame that checks what __init__ returns has code, but no globals. */
    return hs_py_get(python, frame, at->frame_globals) ? code_in(python, frame) : 0;
}

int hs_py_frame_line(struct hs_python *python, hs_addr frame)
{
    const struct hs_py_fields *at = python->at;
    hs_addr code = hs_py_frame_code(python, frame);
    if (!code)
        return 0;
    uint64_t instruction = (uint64_t)hs_py_number(python, frame, at->frame_instruction);
    uint64_t copy = (uint64_t)hs_py_number(python, frame, at->frame_code_copy);
    struct hs_range instructions =
        copy ? hs_py_instructions_copy(python, code, copy) : hs_py_instructions(python, code);
    if (hs_py_frames_are_objects(python))
        instruction = instructions.start + instruction * at->constant.instruction_index_unit;
    return hs_py_line_at(python, code,
                         hs_range_contains(instructions, instruction) ? instruction - instructions.start : 0);
}

hs_addr hs_py_frame_of(struct hs_python *python, hs_addr object, const struct hs_py_type *info)
{
    const struct hs_py_fields *at = python->at;
    if (hs_py_frames_are_objects(python))
        return info->body == HS_PY_BODY_FRAME ? object : hs_py_get(python, object, at->generator_frame);
    if (info->body == HS_PY_BODY_FRAME)
        return hs_py_get(python, object, at->frame_object_data);
    bool is_cleared =
        (uint64_t)hs_py_number(python, object, at->generator_state) == at->constant.generator_cleared;
    return is_cleared ? 0 : object + at->generator_frame.offset;
}

hs_addr hs_py_frame_generator(struct hs_python *python, hs_addr frame)
{
    const struct hs_py_fields *at = python->at;
    hs_addr generator = hs_py_get(python, frame, at->frame_generator);
    if (!hs_py_frames_are_objects(python) &&
        (uint64_t)hs_py_number(python, frame, at->frame_owner) == at->constant.owned_by_generator)
        generator = frame - at->generator_frame.offset;
    return hs_py_is(python, generator, HS_PY_BODY_GENERATOR) ? generator : 0;
}

uint64_t hs_py_frame_capacity(struct hs_python *python, hs_addr object, const struct hs_py_type *info)
{
    const struct hs_py_fields *at = python->at;
    if (hs_py_frames_are_objects(python))
        return hs_py_get(python, object, at->object_length);
    hs_addr code = code_in(python, info->body == HS_PY_BODY_FRAME ? hs_py_frame_of(python, object, info)
                                                                  : object + at->generator_frame.offset);
    return code ? hs_py_variable_count(python, code) +
                      (uint64_t)hs_py_number(python, code, at->code_stack_size)
                : 0;
}
