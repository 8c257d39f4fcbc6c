#include "linking.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct nth_object {
    int left;
    char path[PATH_MAX];
};

/* Only the path is taken: calling dlopen from here could deadlock with another thread's. */
static int copy_path(struct dl_phdr_info *object, size_t size, void *data) {
    struct nth_object *const nth = data;
    (void)size;
    return !nth->left-- && snprintf(nth->path, sizeof nth->path, "%s", object->dlpi_name) >= 0;
}

static bool is_ours(const void *address) {
    Dl_info found, own;
    return dladdr(address, &found) && dladdr(is_ours, &own) && found.dli_fbase == own.dli_fbase;
}

/* Python opens an MPI outside the scope that RTLD_NEXT searches. */
void *linking_find(const char *symbol) {
    void *found = dlsym(RTLD_NEXT, symbol);
    struct nth_object nth;
    for (int index = 1; !found && (nth.left = index, dl_iterate_phdr(copy_path, &nth)); index++) {
        void *const object = dlopen(nth.path, RTLD_LAZY | RTLD_NOLOAD);
        if (!object)
            continue;
        found = dlsym(object, symbol);
        found = found && is_ours(found) ? NULL : found;
        dlclose(object);
    }
    dlerror();
    return found;
}

/* The loader has made the whole pages of PT_GNU_RELRO read-only. */
static void overwrite(const struct dl_phdr_info *object, void **slot, void *function) {
    const uintptr_t size = sysconf(_SC_PAGESIZE), page = (uintptr_t)slot & -size;
    bool protected = false;
    for (const Elf64_Phdr *p = object->dlpi_phdr; p < object->dlpi_phdr + object->dlpi_phnum; p++) {
        const uintptr_t start = object->dlpi_addr + p->p_vaddr;
        protected |= p->p_type == PT_GNU_RELRO && page >= (start & -size) &&
                     page < ((start + p->p_memsz) & -size);
    }
    if (protected && mprotect((void *)page, size, PROT_READ | PROT_WRITE))
        return;
    *slot = function;
    if (protected)
        mprotect((void *)page, size, PROT_READ);
}

static uintptr_t dynamic_value(const struct dl_phdr_info *object, Elf64_Sxword tag) {
    for (const Elf64_Phdr *p = object->dlpi_phdr; p < object->dlpi_phdr + object->dlpi_phnum; p++)
        for (const Elf64_Dyn *entry = (const void *)(object->dlpi_addr + p->p_vaddr);
             p->p_type == PT_DYNAMIC && entry->d_tag; entry++)
            if (entry->d_tag == tag)
                return entry->d_un.d_val;
    return 0;
}

/* The loader has added the base address to most objects' entries already. */
static const void *dynamic_table(const struct dl_phdr_info *object, Elf64_Sxword tag) {
    const uintptr_t value = dynamic_value(object, tag);
    return (const void *)(value < object->dlpi_addr ? object->dlpi_addr + value : value);
}

/* A slot that is null belongs to a weak reference to a function that the MPI lacks. */
static void redirect_slots(const struct dl_phdr_info *object, Elf64_Sxword table, Elf64_Sxword size,
                           const struct redirect *redirects) {
    const Elf64_Sym *const symbols = dynamic_table(object, DT_SYMTAB);
    const char *const names = dynamic_table(object, DT_STRTAB);
    const Elf64_Rela *entry = dynamic_table(object, table);
    for (size_t left = dynamic_value(object, size) / sizeof *entry; left; left--, entry++) {
        const char *const name = names + symbols[ELF64_R_SYM(entry->r_info)].st_name;
        void **const slot = (void **)(object->dlpi_addr + entry->r_offset);
        if (strncmp(name + (*name == 'P'), "MPI_", strlen("MPI_")))
            continue;
        for (const struct redirect *each = redirects; each->symbol; each++)
            if (!strcmp(name, each->symbol) && *slot)
                overwrite(object, slot, each->function);
    }
}

static int redirect_object(struct dl_phdr_info *object, size_t size, void *redirects) {
    (void)size;
    redirect_slots(object, DT_RELA, DT_RELASZ, redirects);
    redirect_slots(object, DT_JMPREL, DT_PLTRELSZ, redirects);
    return 0;
}

void linking_redirect(const struct redirect *redirects) {
    dl_iterate_phdr(redirect_object, (void *)redirects);
}
