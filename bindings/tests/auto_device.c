// Prints the device that "auto" chooses, before a fork and then in the child.

#define _POSIX_C_SOURCE 200809L

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kgdial.h"

static kgdial_device *open_and_print_device(void) {
  kgdial_device *device;
  kgdial_device_info *info;
  if (kgdial_device_open("auto", 1, &device) || kgdial_device_get_info(device, &info)) {
    fprintf(stderr, "%s\n", kgdial_last_error());
    exit(EXIT_FAILURE);
  }
  printf("%s|%s|%s\n", info->name, info->reason, info->gpu_error_count ? info->gpu_errors[0] : "");
  fflush(stdout);
  kgdial_device_info_free(info);
  return device;
}

int main(void) {
  kgdial_device *device = open_and_print_device();
  int status = 0;
  if (fork() == 0) {
    kgdial_device_free(open_and_print_device());
  } else {
    wait(&status);
  }
  kgdial_device_free(device);
  return status == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
