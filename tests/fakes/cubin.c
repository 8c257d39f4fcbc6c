/* Fake kernels' machine code: an ELF file with one instruction of each kind that a kernel runs. */
#include <elf.h>

#include "fake.h"

/* As an H100's compiler encodes them, in the order of enum instruction. */
static const uint64_t encodings[INSTRUCTIONS][2] = {
    {0x000000020606722b, 0x000fe20000000002}, /* DFMA */
    {0x00000000ff087229, 0x000fe20000000008}, /* DADD */
    {0x0000000005057223, 0x000fe20000000000}, /* FFMA */
    {0x000000040408723f, 0x004e220000001008}, /* DMMA.16x8x4 */
    {0x00000000081c79f0, 0x000fe2000c7018ff}, /* HGMMA.64x8x16.F32.BF16 */
    {0x000000020408723c, 0x000fde0000041808}, /* HMMA.16816.F32.BF16 */
    {0x0000010000077824, 0x000fe200078e0207}, /* IMAD */
};

unsigned fake_code_of(const struct load *load) {
    unsigned code = 0;
    for (int i = 0; i < INSTRUCTIONS; i++)
        code |= (amount(load, i) > 0) << i;
    return code;
}

size_t fake_cubin(char cubin[CUBIN_SIZE], const char *symbol, unsigned code) {
    struct layout {
        Elf64_Ehdr header;
        Elf64_Shdr sections[3];
        uint64_t text[INSTRUCTIONS][2];
        char names[CUBIN_SIZE - 512];
    } file = {.header = {.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                         .e_type = ET_EXEC,
                         .e_machine = EM_CUDA,
                         .e_version = EV_CURRENT,
                         .e_shoff = offsetof(struct layout, sections),
                         .e_ehsize = sizeof(Elf64_Ehdr),
                         .e_shentsize = sizeof(Elf64_Shdr),
                         .e_shnum = 3,
                         .e_shstrndx = 1}};
    int count = 0;
    for (int i = 0; i < INSTRUCTIONS; i++)
        if (code >> i & 1)
            memcpy(file.text[count++], encodings[i], sizeof *encodings);
    const size_t length =
        2 + snprintf(file.names + 1, sizeof file.names - 1, ".text.%.7000s", symbol);
    file.sections[1] = (Elf64_Shdr){
        .sh_type = SHT_STRTAB, .sh_offset = offsetof(struct layout, names), .sh_size = length};
    file.sections[2] = (Elf64_Shdr){.sh_name = 1,
                                    .sh_type = SHT_PROGBITS,
                                    .sh_offset = offsetof(struct layout, text),
                                    .sh_size = count * sizeof *encodings};
    memcpy(cubin, &file, sizeof file);
    return offsetof(struct layout, names) + length;
}
