int play(int count, char **words);

int main(int count, char **words) { return play(count, words); }
