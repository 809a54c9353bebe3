#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/secrets.h"

/* Made-up tokens are put together from parts, so that scanners leave this file alone. */
#define BODY "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"

static struct fl_secrets secrets;
static struct fl_buffer out;

static int clean_up(void **state)
{
    (void)state;
    fl_secrets_free(&secrets);
    fl_buffer_free(&out);
    return 0;
}

static const char *masked(const char *text)
{
    fl_buffer_clear(&out);
    fl_secrets_mask(&secrets, text, strlen(text), &out);
    return fl_buffer_text(&out);
}

static const char *masked_command(char *const *argv)
{
    fl_buffer_clear(&out);
    fl_secrets_mask_command(&secrets, argv, &out);
    return fl_buffer_text(&out);
}
#define COMMAND(...) masked_command((char *[]){ __VA_ARGS__, NULL })

static void named_values_are_masked(void **state)
{
    (void)state;
    /* What stands before the secret, the secret, and what follows. */
    static const char *const lines[][3] = {
        { "password=", "1234", "" },
        { "export PGPASSWORD=", "abc", "; psql" },
        { "WANDB_KEY=", "abc", " python" },
        { "db.password: ", "abc", " ok" },
        { "accessToken = '", "a b", "'" },
        { "myAPIKey=", "abc", "" },
        { "{\"api_key\": \"", "a \\\" b", "\", \"lr\": 1}" },
        { "{\\\"client_secret\\\":\\\"", "abc", "\\\"}" },
        { "Namespace(hf_token='", "abc", "', lr=1)" },
        { "env['AWS_SECRET_ACCESS_KEY'] = \"", "a/b+c", "\"" },
        { "token: ", "f00dfeed", "" },
        { "run --hf-token ", "abc", " --lr 1" },
        { "['run', '--password', '", "abc", "']" },
        { "GET /a?x=1&access_token=", "abc", "&y=2" },
        { "https://h/a?X-Amz-Signature=", "abc", "#top" },
        { "postgres://me:", "p@ss", "@db/x" },
        { "redis://:", "abc", "@db" },
        { "Authorization: Bearer ", "abc", "" },
        { "-H 'Cookie: ", "a=1; b=2", "' url" },
        { "sent Bearer ", "abc123def", " to" },
        { "Basic ", "dXNlcjpwYXNz", "" },
        { "wandb login --relogin ", BODY, " && run" },
        { "-----BEGIN "
          "PRIVATE KEY-----",
          "\\n" BODY "\\n", "-----END PRIVATE KEY-----" },
    };
    for (size_t i = 0; i < FL_COUNT(lines); i++) {
        char line[200];
        char expected[200];
        snprintf(line, sizeof line, "%s%s%s", lines[i][0], lines[i][1], lines[i][2]);
        snprintf(expected, sizeof expected, "%s***%s", lines[i][0], lines[i][2]);
        assert_string_equal(masked(line), expected);
    }
}

static void known_shapes_are_masked(void **state)
{
    (void)state;
    static const char *const prefixes[] = {
        "hf_",  "ghp_",  "github_pat_", "glpat-",          "sk-", "sk-proj-", "AKIA",
        "ASIA", "xoxb-", "AIza",        "eyJhbGc.eyJzdWI."
    };
    for (size_t i = 0; i < FL_COUNT(prefixes); i++) {
        char line[200];
        snprintf(line, sizeof line, "using (%s" BODY ") now", prefixes[i]);
        assert_string_equal(masked(line), "using (***) now");
    }
}

static void training_logs_survive(void **state)
{
    (void)state;
    static const char *const lines[] = {
        "max_tokens=512 tokenizer=bert tokens/s: 1000 eos_token=</s> pad_token_id=0",
        "time per token: 3ms, ms/token: 3.1, token=42, token=<unk>, next_token=hello",
        "time per token: 12.5ms/rank",
        "sort key=loss, cache_key=abcdef123, forward_pass=3.1 backward pass: 12",
        "--token-file path --max-tokens 100 --use-auth-token --lr 1 use_auth_token=True",
        "task-12345 task-1234567890abcdefghijklmnop sk-learn-compatible-estimator-v2",
        "hf_hub_download hf_hub_download_with_retries_enabled",
        "commit 3f786850e387550fdab836ed7e6dc881de23001b",
        "Unexpected token: foo; Basic ResNet50Block; the bearer of news",
        "    token = get_token(name)",
        "if password == other: https://example.org:8080/a@b ssh://git@host/x",
        "TOKEN=$HF_TOKEN PWD=/home/me KeyError: 'labels' Password: ",
        "",
    };
    for (size_t i = 0; i < FL_COUNT(lines); i++)
        assert_string_equal(masked(lines[i]), lines[i]);
}

static void variables_are_learned(void **state)
{
    (void)state;
    static const char *const entries[] = { "MY_KEY=first-value",
                                           "SECRET_KEY_BASE=value-second",
                                           "DATABASE_URL=pg://me:third-one@db",
                                           "SSH_KEY=fourth-a\nfourth-b",
                                           "A_TOKEN=short",
                                           "B_KEY=/etc/key.pem",
                                           "C_SECRET=disabled",
                                           "D_KEY=1234567",
                                           "TOKEN_FILE=tokens",
                                           "junk",
                                           "TOKENIZERS_PARALLELISM=whatever",
                                           "SSH_AUTH_SOCK=socket",
                                           "EOS_TOKEN=endoftext" };
    for (size_t i = 0; i < FL_COUNT(entries); i++)
        fl_secrets_learn_variable(&secrets, entries[i]);
    assert_int_equal(secrets.count, 5);
    assert_string_equal(masked("xfirst-valuex third-one fourth-b"), "x***x *** ***");
    assert_string_equal(masked("first-value-second token=first-value."), "*** token=***");

    for (int i = 0; i < 1000; i++) {
        char entry[64];
        snprintf(entry, sizeof entry, "A_TOKEN=value-%d", i);
        fl_secrets_learn_variable(&secrets, entry);
    }
    assert_int_equal(secrets.count, 256);
}

static void commands_are_quoted_masked_and_learned(void **state)
{
    (void)state;
    assert_string_equal(COMMAND("echo", "it's", "", "a*", "--max-tokens", "5"),
                        "echo 'it'\\''s' '' 'a*' --max-tokens 5");
    assert_string_equal(COMMAND("run", "two words", "--password", "two words", "--api-key=a 'b"),
                        "run *** --password *** --api-key=***");
    assert_string_equal(COMMAND("sh", "-ec", "TOKEN=abcdefg run --secret 'x y' z"),
                        "sh -ec 'TOKEN=*** run --secret '\\''***'\\'' z'");
    assert_string_equal(COMMAND("/bin/wandb", "login", "--relogin", "0123abcd"),
                        "/bin/wandb login --relogin ***");
    assert_string_equal(masked("two words abcdefg 0123abcd"), "*** *** ***");
}

static void an_unfinished_line_holds_back_half_a_secret(void **state)
{
    (void)state;
    fl_secrets_learn_variable(&secrets, "A_TOKEN=zebra-crossing");
    static const char *const lines[][2] = { { "see ", "zebra-cro" },
                                            { "see zebra-crossing", "" },
                                            { "see ", "hf_a1B2" },
                                            { "see pg://", "me:pas" },
                                            { "50% done", "" } };
    for (size_t i = 0; i < FL_COUNT(lines); i++) {
        char line[64];
        int len = snprintf(line, sizeof line, "%s%s", lines[i][0], lines[i][1]);
        assert_int_equal(fl_secrets_settled(&secrets, line, (size_t)len), strlen(lines[i][0]));
    }
}

/* The lines have no NUL after them, so the sanitizer sees any read past the end. */
static void random_lines_never_show_a_learned_value(void **state)
{
    (void)state;
    static const char *const parts[] = { "zebra-crossing",
                                         "zebra",
                                         "password",
                                         "token",
                                         "--",
                                         "=",
                                         ":",
                                         " ",
                                         "\"",
                                         "'",
                                         "\\",
                                         "://",
                                         "@",
                                         "?",
                                         "Bearer ",
                                         "Basic ",
                                         "hf_",
                                         BODY,
                                         "b",
                                         "\xff",
                                         "wandb login ",
                                         "-----BEGIN ",
                                         "PRIVATE KEY",
                                         "Authorization",
                                         "Cookie",
                                         "," };
    fl_secrets_learn_variable(&secrets, "A_TOKEN=zebra-crossing");
    srandom(4);
    struct fl_buffer line = { 0 };
    for (int i = 0; i < 50000; i++) {
        fl_buffer_clear(&line);
        for (long n = random() % 10; n >= 0; n--)
            fl_buffer_puts(&line, parts[(size_t)random() % FL_COUNT(parts)]);
        char *exact = malloc(line.len);
        memcpy(exact, line.data, line.len);
        size_t cut = fl_secrets_safe_cut(&secrets, exact, line.len, (size_t)random() % line.len);
        assert_true(fl_secrets_settled(&secrets, exact, line.len) <= line.len);
        fl_buffer_clear(&out);
        fl_secrets_mask(&secrets, exact, cut, &out);
        fl_secrets_mask(&secrets, exact + cut, line.len - cut, &out);
        if (strstr(fl_buffer_text(&out), "crossing"))
            fail_msg("%s, cut at %zu, gave %s", line.data, cut, out.data);
        free(exact);
    }
    fl_buffer_free(&line);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(named_values_are_masked, clean_up),
        cmocka_unit_test_teardown(known_shapes_are_masked, clean_up),
        cmocka_unit_test_teardown(training_logs_survive, clean_up),
        cmocka_unit_test_teardown(variables_are_learned, clean_up),
        cmocka_unit_test_teardown(commands_are_quoted_masked_and_learned, clean_up),
        cmocka_unit_test_teardown(an_unfinished_line_holds_back_half_a_secret, clean_up),
        cmocka_unit_test_teardown(random_lines_never_show_a_learned_value, clean_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
