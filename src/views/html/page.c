#include "views/html/page.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/random.h"
#include "base/text.h"
#include "recording/codec.h"
#include "views/verdict_forms.h"

/* cmake/Web.cmake joins the files of web/ into these. */
#define ASSET(name, file)                                                                          \
    __asm__(".pushsection .rodata\n" #name ":\n.incbin \"web/" file "\"\n.byte 0\n.popsection");   \
    extern const char(name)[] __attribute__((visibility("hidden")))
ASSET(fl_page_markup, "page.html");
ASSET(fl_page_style, "page.css");
ASSET(fl_page_script, "page.js");

enum {
    PART_TAGS = 64, /* bytes around a part, beside its name */
    END_TAGS = 128,
    LONGEST_TITLE = 200,
};

/* Frees the text. */
static void put_escaped(struct fl_buffer *out, struct fl_buffer *text)
{
    for (const char *c = fl_buffer_text(text); *c; c++)
        if (*c == '<' || *c == '&')
            fl_buffer_printf(out, "&#%d;", *c);
        else
            fl_buffer_byte(out, *c);
    fl_buffer_free(text);
}

static void put_title(struct fl_buffer *out, const char *title)
{
    struct fl_buffer shown = { 0 };
    fl_text_for_terminal(&shown, title, LONGEST_TITLE);
    put_escaped(out, &shown);
}

/* For a preview in mail, a text browser, or a viewer that runs no scripts. */
static void put_verdict(struct fl_buffer *out, const struct fl_analysis *analysis)
{
    struct fl_buffer text = { 0 };
    fl_verdict_text(analysis, true, &text);
    fl_buffer_puts(out, "<noscript><pre>");
    put_escaped(out, &text);
    fl_buffer_puts(out, "</pre></noscript>\n");
}

void fl_page_begin(struct fl_page *page, struct fl_buffer *out, const char *title)
{
    page->out = out;
    snprintf(page->nonce, sizeof page->nonce, "%016" PRIx64 "%016" PRIx64, fl_random(),
             fl_random());
    fl_buffer_printf(out,
                     "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
                     "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                     "script-src 'nonce-%s'; style-src 'nonce-%s'; img-src data:; "
                     "connect-src 'self'; base-uri 'none'; form-action 'none'\">\n<title>",
                     page->nonce, page->nonce);
    put_title(out, title);
    fl_buffer_printf(out, " - floodline</title>\n<style nonce=\"%s\">\n%s</style>\n%s", page->nonce,
                     fl_page_style, fl_page_markup);
}

static void put_base64(struct fl_buffer *out, const unsigned char *bytes, size_t len)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    size_t size = (len + 2) / 3 * 4;
    char *to = fl_buffer_room(out, size);
    if (!to)
        return;
    for (size_t i = 0; i < len; i += 3) {
        unsigned group = 0;
        for (size_t k = 0; k < 3; k++)
            group = group << 8 | (i + k < len ? bytes[i + k] : 0);
        for (size_t k = 0; k < 4; k++)
            *to++ = i + k <= len ? digits[group >> (18 - 6 * k) & 63] : '=';
    }
    fl_buffer_advance(out, size);
}

size_t fl_page_part(struct fl_page *page, const char *name, const struct fl_buffer *json,
                    size_t room)
{
    struct fl_buffer *out = page->out, packed = { 0 };
    size_t start = out->len;
    fl_deflate(&packed, json->data, json->len);
    out->failed |= json->failed || packed.failed;
    if ((packed.len + 2) / 3 * 4 + strlen(name) + PART_TAGS <= room) {
        fl_buffer_printf(out, "<script type=\"application/zlib\" data-part=\"%s\">", name);
        put_base64(out, (unsigned char *)packed.data, packed.len);
        fl_buffer_puts(out, "</script>\n");
    }
    fl_buffer_free(&packed);
    return out->len - start;
}

size_t fl_page_plain_part(struct fl_page *page, const char *name, const struct fl_buffer *json)
{
    struct fl_buffer *out = page->out;
    size_t start = out->len;
    out->failed |= json->failed;
    fl_buffer_printf(out, "<script type=\"application/json\" data-part=\"%s\">", name);
    for (const char *text = fl_buffer_text(json); *text;) {
        size_t len = strcspn(text, "<");
        fl_buffer_append(out, text, len);
        text += len;
        if (*text) { /* it can only be in a string, where it must not begin a tag */
            fl_buffer_puts(out, "\\u003c");
            text++;
        }
    }
    fl_buffer_puts(out, "</script>\n");
    return out->len - start;
}

void fl_page_end(struct fl_page *page)
{
    fl_buffer_printf(page->out, "<script type=\"module\" nonce=\"%s\">\n%s</script>\n</html>\n",
                     page->nonce, fl_page_script);
}

int fl_report(struct fl_view *view, const char *title, size_t size, struct fl_buffer *out)
{
    struct fl_page page;
    unsigned shares = 0;
    int result = 0;
    fl_page_begin(&page, out, title);
    put_verdict(out, &view->analysis);
    for (const struct fl_document *const *document = fl_documents; *document; document++)
        shares += (*document)->share;
    for (const struct fl_document *const *document = fl_documents; *document && !result;
         document++) {
        size_t used = out->len + strlen(fl_page_script) + END_TAGS;
        size_t room = used < size && shares ? (size - used) / shares * (*document)->share : 0;
        shares -= (*document)->share;
        if ((*document)->embed)
            result = (*document)->embed(view, &page, room);
    }
    fl_page_end(&page);
    return out->failed ? -ENOMEM : result;
}
