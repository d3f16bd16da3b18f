const void* make_buffer();
int read_buffer(const void* buffer);

int main() { return read_buffer(make_buffer()) == 3 ? 0 : 1; }
