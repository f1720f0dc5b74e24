// A stand-in for a C++ extension, called through ctypes. Each function keeps memory in one particular way.
#include <cstdlib>
#include <cstring>
#include <list>
#include <memory>
#include <vector>

namespace sample
{
struct Object {
    virtual ~Object() = default;
};

struct Picture : Object {
    explicit Picture(size_t bytes) : pixels(bytes, 7)
    {
    }
    std::vector<char> pixels;
};

struct Cache : Object {
    std::list<std::vector<char>> entries;
};

struct Recorder : Cache {
};

// It reaches its picture in `depth` steps, so that two owners can be at different distances.
struct Handle {
    std::shared_ptr<Picture> picture;
    std::vector<Handle> inner;
};
} // namespace sample

using namespace sample;

static std::unique_ptr<Cache> cache;
static thread_local std::unique_ptr<Recorder> recorder;
static std::vector<std::unique_ptr<std::vector<void *>>> registry;

static Picture *picture_of(Handle *handle)
{
    return handle->inner.empty() ? handle->picture.get() : picture_of(handle->inner.data());
}

extern "C" {
Handle *new_picture(size_t bytes)
{
    return new Handle{std::make_shared<Picture>(bytes), {}};
}

Handle *share_picture(Handle *other, int depth)
{
    Handle handle{other->picture, {}};
    for (; depth; depth--)
        handle = Handle{nullptr, {handle}};
    return new Handle(handle);
}

// A library's table of the live objects points to them, and owns nothing.
void register_picture(Handle *handle)
{
    registry.push_back(std::make_unique<std::vector<void *>>(1, handle));
}

// Spare capacity that still points to someone else's pixels.
std::vector<void *> *new_stale_vector(Handle *handle)
{
    auto *vector = new std::vector<void *>(4, picture_of(handle)->pixels.data());
    vector->clear();
    return vector;
}

// A plain block that points to `address`, as a struct with a PyObject pointer does.
void **new_box(void *address)
{
    void **box = static_cast<void **>(calloc(100, sizeof(*box)));
    box[50] = new void *(address);
    return box;
}

void fill_cache(size_t bytes)
{
    if (!cache)
        cache = std::make_unique<Cache>();
    cache->entries.emplace_back(bytes, 7);
}

void record(size_t bytes)
{
    if (!recorder)
        recorder = std::make_unique<Recorder>();
    recorder->entries.emplace_back(bytes, 7);
}

void lose(size_t bytes)
{
    void *volatile block = malloc(bytes);
    memset(block, 7, bytes);
    block = nullptr;
}
}
