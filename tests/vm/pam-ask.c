/* Usage: pam-ask [--set] USER PASSWORD
 * Checks or sets a password through the shared stacks, and prints PAM's result. It declares the
 * little of libpam that it uses, because installing the headers can upgrade a machine's PAM. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct response { char *text; int code; };
struct conversation {
    int (*answer)(int, const void **, struct response **, void *);
    void *password;
};
int pam_start(const char *, const char *, const struct conversation *, void **);
int pam_authenticate(void *, int);
int pam_chauthtok(void *, int);
int pam_end(void *, int);

static int answer(int count, const void **messages, struct response **responses, void *password)
{
    (void)messages;
    *responses = calloc(count, sizeof **responses);
    if (!*responses)
        abort();
    while (count--)
        (*responses)[count].text = strdup(password);
    return 0;
}

int main(int argc, char **argv)
{
    int set = argc == 4 && !strcmp(argv[1], "--set");
    struct conversation conversation = { answer, argv[argc - 1] };
    void *pam;

    if (argc != 3 + set || pam_start("other", argv[argc - 2], &conversation, &pam))
        return 2;
    int result = set ? pam_chauthtok(pam, 0) : pam_authenticate(pam, 0);
    pam_end(pam, result);
    printf("result %d\n", result);
    return result != 0;
}
