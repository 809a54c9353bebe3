#include "unwind/eh_frame.h"

#include "unwind/dwarf.h"

enum {
    LONGEST_ENTRY = 1 << 20,
    MOST_REMEMBERED = 4
};

enum instruction {
    CFA_NOP = 0x00,
    CFA_SET_LOC = 0x01,
    CFA_ADVANCE_LOC1 = 0x02,
    CFA_ADVANCE_LOC2 = 0x03,
    CFA_ADVANCE_LOC4 = 0x04,
    CFA_OFFSET_EXTENDED = 0x05,
    CFA_RESTORE_EXTENDED = 0x06,
    CFA_UNDEFINED = 0x07,
    CFA_SAME_VALUE = 0x08,
    CFA_REGISTER = 0x09,
    CFA_REMEMBER_STATE = 0x0a,
    CFA_RESTORE_STATE = 0x0b,
    CFA_DEF_CFA = 0x0c,
    CFA_DEF_CFA_REGISTER = 0x0d,
    CFA_DEF_CFA_OFFSET = 0x0e,
    CFA_DEF_CFA_EXPRESSION = 0x0f,
    CFA_EXPRESSION = 0x10,
    CFA_OFFSET_EXTENDED_SF = 0x11,
    CFA_DEF_CFA_SF = 0x12,
    CFA_DEF_CFA_OFFSET_SF = 0x13,
    CFA_VAL_OFFSET = 0x14,
    CFA_VAL_OFFSET_SF = 0x15,
    CFA_VAL_EXPRESSION = 0x16,
    CFA_NEGATE_RA_STATE = 0x2d,
    CFA_ARGS_SIZE = 0x2e,
    /* These hold an operand in their low six bits. */
    CFA_ADVANCE_LOC = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,
};

struct program {
    struct fl_dwarf code;
    uint64_t code_factor, data_factor, return_register;
    unsigned pointer_encoding;
    bool has_augmentation;
    uint64_t location;
    struct fl_frame_rules *rules, initial, remembered[MOST_REMEMBERED];
    size_t remembered_count;
};

/* The address of the last entry that starts at or before `address`, or 0. */
static uint64_t search_table(struct fl_dwarf *dwarf, uint64_t table, uint64_t address)
{
    enum {
        VERSION = 1,
        PAIRS_OF_OFFSETS = 0x3b,
        PAIR_BYTES = 8
    };
    dwarf->at = table;
    dwarf->end = UINT64_MAX;
    uint64_t header = fl_dwarf_unsigned(dwarf, 4);
    if ((header & 0xff) != VERSION || header >> 24 != PAIRS_OF_OFFSETS)
        return 0;
    fl_dwarf_pointer(dwarf, header >> 8 & 0xff);
    uint64_t low = 0, high = (uint32_t)fl_dwarf_pointer(dwarf, header >> 16 & 0xff);
    uint64_t pairs = dwarf->at, entry = 0;
    while (low < high && !dwarf->failed) {
        uint64_t middle = (low + high) / 2;
        dwarf->at = pairs + middle * PAIR_BYTES;
        if (table + fl_dwarf_signed(dwarf, 4) <= address) {
            entry = table + fl_dwarf_signed(dwarf, 4);
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return dwarf->failed ? 0 : entry;
}

/* Confines the reader to one entry. Returns where its common part is: 0 if it is one itself. */
static uint64_t open_entry(struct fl_dwarf *dwarf, uint64_t entry)
{
    dwarf->at = entry;
    dwarf->end = UINT64_MAX;
    uint64_t length = fl_dwarf_unsigned(dwarf, 4);
    dwarf->end = dwarf->at + (length <= LONGEST_ENTRY ? length : 0);
    uint64_t distance = fl_dwarf_unsigned(dwarf, 4);
    return distance ? entry + 4 - distance : 0;
}

static uint64_t scan_entries(struct fl_dwarf *dwarf, uint64_t entry, uint64_t address)
{
    enum {
        USUAL_ENCODING = 0x1b,
        MOST_ENTRIES = 1 << 20
    };
    for (int i = 0; i < MOST_ENTRIES && !dwarf->failed; i++, entry = dwarf->end) {
        if (!open_entry(dwarf, entry))
            continue;
        uint64_t start = fl_dwarf_pointer(dwarf, USUAL_ENCODING);
        if (address - start < fl_dwarf_unsigned(dwarf, 4))
            return entry;
    }
    return 0;
}

/* Skips a length and as many bytes, and returns where the length was. */
static uint64_t skip_block(struct fl_dwarf *dwarf)
{
    uint64_t block = dwarf->at, length = fl_dwarf_uleb(dwarf);
    if (length > dwarf->end - dwarf->at)
        dwarf->failed = true;
    else
        dwarf->at += length;
    return block;
}

static bool read_common_header(struct program *program)
{
    struct fl_dwarf *code = &program->code;
    uint64_t version = fl_dwarf_unsigned(code, 1);
    char letters[8];
    for (size_t i = 0; (letters[i] = (char)fl_dwarf_unsigned(code, 1)); i++)
        if (i + 1 == sizeof letters)
            return false;
    program->code_factor = fl_dwarf_uleb(code);
    program->data_factor = fl_dwarf_sleb(code);
    program->return_register = version == 1 ? fl_dwarf_unsigned(code, 1) : fl_dwarf_uleb(code);
    program->has_augmentation = letters[0] == 'z';
    if (!program->has_augmentation)
        return !letters[0];
    uint64_t block = skip_block(code), instructions = code->at;
    code->at = block;
    fl_dwarf_uleb(code);
    for (const char *letter = letters + 1; *letter; letter++) {
        if (*letter == 'R')
            program->pointer_encoding = fl_dwarf_unsigned(code, 1);
        else if (*letter == 'P')
            fl_dwarf_pointer(code, fl_dwarf_unsigned(code, 1) & 0x0f);
        else if (*letter == 'L')
            fl_dwarf_unsigned(code, 1);
    }
    code->at = instructions;
    return version == 1 || version == 3;
}

/* FL_FOLLOWED for a register that is not. */
static enum fl_followed followed_as(const struct program *program, uint64_t number)
{
    if (number == program->return_register)
        return FL_FOLLOW_RETURN;
    return number == FL_FP ? FL_FOLLOW_FP : number == FL_BASE ? FL_FOLLOW_BASE : FL_FOLLOWED;
}

static void restore_rule(struct program *program, uint64_t number)
{
    enum fl_followed which = followed_as(program, number);
    if (which != FL_FOLLOWED)
        program->rules->followed[which] = program->initial.followed[which];
}

/* Reads the rest of an instruction that says where register `number` is. */
static void set_rule(struct program *program, unsigned instruction, uint64_t number)
{
    struct fl_dwarf *code = &program->code;
    struct fl_frame_rule rule = { FL_RULE_UNCHANGED, 0, 0 };
    switch (instruction) {
    case CFA_OFFSET_EXTENDED:
    case CFA_VAL_OFFSET:
        rule.kind = instruction == CFA_VAL_OFFSET ? FL_RULE_IS_OFFSET : FL_RULE_AT_OFFSET;
        rule.operand = fl_dwarf_uleb(code) * program->data_factor;
        break;
    case CFA_OFFSET_EXTENDED_SF:
    case CFA_VAL_OFFSET_SF:
        rule.kind = instruction == CFA_VAL_OFFSET_SF ? FL_RULE_IS_OFFSET : FL_RULE_AT_OFFSET;
        rule.operand = fl_dwarf_sleb(code) * program->data_factor;
        break;
    case CFA_EXPRESSION:
    case CFA_VAL_EXPRESSION:
        rule.kind = instruction == CFA_EXPRESSION ? FL_RULE_AT_EXPRESSION : FL_RULE_IS_EXPRESSION;
        rule.operand = skip_block(code);
        break;
    case CFA_REGISTER:
        rule.kind = FL_RULE_REGISTER;
        rule.number = fl_dwarf_uleb(code);
        break;
    case CFA_UNDEFINED:
        rule.kind = FL_RULE_UNDEFINED;
        break;
    case CFA_SAME_VALUE:
        break;
    default:
        code->failed = true;
    }
    if (rule.kind == FL_RULE_AT_OFFSET && -rule.operand > program->rules->saved_bytes)
        program->rules->saved_bytes = -rule.operand;
    enum fl_followed which = followed_as(program, number);
    if (which != FL_FOLLOWED)
        program->rules->followed[which] = rule;
}

static void execute_extended(struct program *program, unsigned instruction)
{
    struct fl_dwarf *code = &program->code;
    struct fl_frame_rule *cfa = &program->rules->cfa;
    switch (instruction) {
    case CFA_NOP:
    case CFA_NEGATE_RA_STATE: /* return addresses always lose their signature */
        break;
    case CFA_ARGS_SIZE:
        fl_dwarf_uleb(code);
        break;
    case CFA_SET_LOC:
        program->location = fl_dwarf_pointer(code, program->pointer_encoding);
        break;
    case CFA_ADVANCE_LOC1:
    case CFA_ADVANCE_LOC2:
    case CFA_ADVANCE_LOC4:
        program->location +=
            fl_dwarf_unsigned(code, 1U << (instruction - CFA_ADVANCE_LOC1)) * program->code_factor;
        break;
    case CFA_RESTORE_EXTENDED:
        restore_rule(program, fl_dwarf_uleb(code));
        break;
    case CFA_REMEMBER_STATE:
        if (program->remembered_count == MOST_REMEMBERED)
            code->failed = true;
        else
            program->remembered[program->remembered_count++] = *program->rules;
        break;
    case CFA_RESTORE_STATE:
        if (program->remembered_count)
            *program->rules = program->remembered[--program->remembered_count];
        else
            code->failed = true;
        break;
    case CFA_DEF_CFA:
    case CFA_DEF_CFA_SF:
    case CFA_DEF_CFA_REGISTER:
        cfa->kind = FL_RULE_REGISTER;
        cfa->number = fl_dwarf_uleb(code);
        if (instruction == CFA_DEF_CFA)
            cfa->operand = fl_dwarf_uleb(code);
        else if (instruction == CFA_DEF_CFA_SF)
            cfa->operand = fl_dwarf_sleb(code) * program->data_factor;
        break;
    case CFA_DEF_CFA_OFFSET:
        cfa->operand = fl_dwarf_uleb(code);
        break;
    case CFA_DEF_CFA_OFFSET_SF:
        cfa->operand = fl_dwarf_sleb(code) * program->data_factor;
        break;
    case CFA_DEF_CFA_EXPRESSION:
        *cfa = (struct fl_frame_rule){ FL_RULE_IS_EXPRESSION, 0, skip_block(code) };
        break;
    default:
        set_rule(program, instruction, fl_dwarf_uleb(code));
    }
}

static void execute_until(struct program *program, uint64_t address)
{
    struct fl_dwarf *code = &program->code;
    while (code->at < code->end && !code->failed && program->location <= address) {
        unsigned byte = fl_dwarf_unsigned(code, 1), instruction = byte & 0xc0,
                 operand = byte & 0x3f;
        if (instruction == CFA_ADVANCE_LOC)
            program->location += operand * program->code_factor;
        else if (instruction == CFA_OFFSET)
            set_rule(program, CFA_OFFSET_EXTENDED, operand);
        else if (instruction == CFA_RESTORE)
            restore_rule(program, operand);
        else
            execute_extended(program, byte);
    }
}

bool fl_find_frame_rules(const struct fl_space *space, uint64_t table, uint64_t address,
                         struct fl_frame_rules *rules)
{
    struct program program = { .code.space = space, .rules = rules };
    struct fl_dwarf *code = &program.code;
    *rules = (struct fl_frame_rules){ .cfa.kind = FL_RULE_UNDEFINED };
    uint64_t entry = table & FL_UNINDEXED ? scan_entries(code, table - FL_UNINDEXED, address)
                                          : search_table(code, table, address);
    uint64_t common = entry ? open_entry(code, entry) : 0;
    if (!common || open_entry(code, common) || !read_common_header(&program))
        return false;
    execute_until(&program, address);
    program.initial = *rules;

    open_entry(code, entry);
    rules->function = program.location = fl_dwarf_pointer(code, program.pointer_encoding);
    if (address - rules->function >= fl_dwarf_pointer(code, program.pointer_encoding & 0x0f))
        return false;
    if (program.has_augmentation)
        skip_block(code);
    execute_until(&program, address);
    return !code->failed;
}
