/* Enhances video frames where they lie. Any thread may call these. */
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Three bytes to a pixel, in rows that are `pitch` bytes apart. */
struct FramesImage {
  uint8_t* bytes;
  int64_t rows, columns, pitch;
};

/* Sharpens `rgb`, stretches its contrast, and writes it to `bgr`, which may be the same memory. `counts` gets how many
 * of the new pixels have each of the 256 brightnesses. Returns NULL, or a message that lasts until the thread's next
 * call. */
const char* frames_enhance(struct FramesImage rgb, float sharpness, struct FramesImage bgr, int64_t* counts);

#ifdef __cplusplus
}
#endif
