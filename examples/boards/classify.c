/* Classifies raw frames from standard input, on a Zynq that runs Linux.
 *
 *   cc -O2 -I OUT/driver/c classify.c OUT/driver/c/tritree.c -o classify
 *   ./classify /dev/uio0 < frames.raw
 */
#define _POSIX_C_SOURCE 200809L

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>

#include "tritree.h"

static uint32_t milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint32_t)now.tv_sec * 1000u + (uint32_t)(now.tv_nsec / 1000000);
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: %s UIO_DEVICE < FRAMES\n", argv[0]);
        return 2;
    }
    int file = open(argv[1], O_RDWR | O_SYNC);
    void *registers = file < 0 ? MAP_FAILED
                               : mmap(NULL, TRITREE_MAP_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (registers == MAP_FAILED) {
        perror(argv[1]);
        return 1;
    }

    const tritree_device device = {tritree_mapped_read, tritree_mapped_write, milliseconds, registers, 1000};
    static tritree_value frame[TRITREE_FRAME_VALUES];
    tritree_status status = tritree_open(&device);
    while (status == TRITREE_OK && fread(frame, sizeof frame, 1, stdin) == 1) {
        uint8_t answer;
        status = tritree_classify(&device, frame, 1, &answer, NULL);
        if (status == TRITREE_OK) puts(tritree_labels[answer]);
    }
    if (status != TRITREE_OK) fprintf(stderr, "%s\n", tritree_explain(status));
    return status != TRITREE_OK;
}
