/* Enhances a dim ramp in place, in rows with padding that must stay as it is. */
#include <stdio.h>
#include <string.h>

#include "frames.h"

enum { rows = 45, columns = 52, pitch = 160, padding = 0xEE };

int main(void) {
  static uint8_t bytes[rows][pitch];
  memset(bytes, padding, sizeof bytes);
  for (int i = 0; i < rows; ++i) {
    for (int j = 0; j < 3 * columns; ++j) bytes[i][j] = (uint8_t)(100 + j / 3);
  }

  const struct FramesImage frame = {bytes[0], rows, columns, pitch};
  int64_t counts[256];
  const char* const error = frames_enhance(frame, 0, frame, counts);
  if (error != NULL) {
    fprintf(stderr, "%s\n", error);
    return 1;
  }

  int wrong = 0;
  for (int i = 0; i < rows; ++i) {
    for (int j = 0; j < pitch; ++j) wrong += bytes[i][j] != (j < 3 * columns ? j / 3 * 5 : padding);
  }
  printf("the ramp now goes from %d to %d, and %d pixels are white\n", bytes[0][0], bytes[0][3 * columns - 1],
         (int)counts[255]);
  return wrong == 0 && counts[255] == rows ? 0 : 1;
}
