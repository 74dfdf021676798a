/* Decoding a camera's JPEG with libjpeg-turbo, straight to BGR. OpenCV decodes to RGB, and spends a third more on swapping.
 *
 * This is a library of its own, so that the rest is built even where libjpeg's headers are missing.
 */
#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>

#include <jpeglib.h>
/* after jpeglib.h */
#include <jerror.h>

struct errors {
    struct jpeg_error_mgr manager;
    jmp_buf escape;
};

static void give_up(j_common_ptr decoder) { longjmp(((struct errors *)decoder->err)->escape, 1); }

/* libjpeg only warns of damage, and fills in the rest. Stray bytes between segments and odd headers cost no pixel. */
static void on_message(j_common_ptr decoder, int level) {
    int code = decoder->err->msg_code;
    int is_harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR || code == JWRN_NOT_SEQUENTIAL;
    if (level < 0 && !is_harmless)
        give_up(decoder);
}

static void read_rows(j_decompress_ptr decoder, int width, int height, uint8_t *bgr) {
    jpeg_read_header(decoder, TRUE);
    decoder->out_color_space = JCS_EXT_BGR;
    if (decoder->image_width != (JDIMENSION)width || decoder->image_height != (JDIMENSION)height)
        give_up((j_common_ptr)decoder);
    jpeg_start_decompress(decoder);
    while (decoder->output_scanline < decoder->output_height) {
        JSAMPROW row = bgr + (size_t)decoder->output_scanline * width * 3;
        jpeg_read_scanlines(decoder, &row, 1);
    }
}

/* Decode a JPEG of that width and height into `bgr`. Return 0, or -1 if it is damaged or of another size. */
int yolo2dpu_decode_jpeg(const uint8_t *jpeg, int length, int width, int height, uint8_t *bgr) {
    struct errors errors;
    struct jpeg_decompress_struct decoder = {.err = jpeg_std_error(&errors.manager)};
    errors.manager.error_exit = give_up;
    errors.manager.emit_message = on_message;
    if (setjmp(errors.escape)) {
        jpeg_destroy_decompress(&decoder);
        return -1;
    }
    jpeg_create_decompress(&decoder);
    jpeg_mem_src(&decoder, (uint8_t *)jpeg, (unsigned long)length);
    read_rows(&decoder, width, height, bgr);
    jpeg_destroy_decompress(&decoder);
    return 0;
}
