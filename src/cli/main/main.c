#include "../commands.h"

int main(int count, char **words) {
    return heddle_command(count, words);
}
