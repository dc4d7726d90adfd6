#include "compute/runtime/choice.h"
#include "tests/unit/support.h"

enum { NVIDIA = 0x10DE, AMD = 0x1002, INTEL = 0x8086 };
#define GPU .is_gpu = true, .is_usable = true
#define CPU .is_usable = true

static void assert_chosen(const struct rm_listed_device *listed, size_t total, const char *choice,
                          const char *numbers) {
    size_t chosen[RM_MAX_DEVICES];
    size_t count = rm_devices_choose(test_host_task(), choice, listed, total, chosen);
    char text[RM_MAX_DEVICES + 1] = "";
    for (size_t i = 0; i < count; i++)
        text[i] = (char)('0' + chosen[i]);
    ck_assert_str_eq(text, numbers);
}

START_TEST(a_laptop_uses_its_card_and_else_its_integrated_gpu) {
    const struct rm_listed_device laptop[] = {
        {"", RM_POCL_PLATFORM, 0, INTEL, CPU},
        {"", "Intel(R) OpenCL Graphics", 1, INTEL, GPU, .is_integrated = true},
        {"", "NVIDIA CUDA", 2, NVIDIA, GPU}};
    assert_chosen(laptop, 3, "auto", "2");
    assert_chosen(laptop, 2, "auto", "1");
    assert_chosen(laptop, 1, "auto", "0");
    assert_chosen(laptop, 3, "gpu", "12");
    assert_chosen(laptop, 3, "cpu", "0");
    assert_chosen(laptop, 3, "1,0", "10");
    assert_chosen(laptop, 1, "gpu", "");
    assert_failed(test_host_task(), RM_UNAVAILABLE, "no OpenCL GPU");
    assert_chosen(laptop, 0, "auto", "");
    assert_failed(test_host_task(), RM_UNAVAILABLE, "pocl-opencl-icd");
}
END_TEST

START_TEST(a_card_under_several_drivers_is_used_once) {
    const struct rm_listed_device cards[] = {
        {"", "Clover", 0, AMD, .is_gpu = true},
        {"", "rusticl", 1, AMD, 0x300, GPU},
        {"", "rusticl", 1, AMD, 0x400, GPU},
        {"", "AMD Accelerated Parallel Processing", 2, AMD, 0x300, GPU},
        {"", RM_POCL_PLATFORM, 3, NVIDIA, GPU},
        {"", "NVIDIA CUDA", 4, NVIDIA, 0x500, GPU},
        {"", "NVIDIA CUDA", 4, NVIDIA, 0x600, GPU}};
    assert_chosen(cards, RM_COUNT(cards), "auto", "2356");
    assert_chosen(cards, 3, "auto", "12");
}
END_TEST

START_TEST(the_cpu_under_several_drivers_is_used_once) {
    const struct rm_listed_device cpus[] = {{"", "rusticl", 0, 0x10005, CPU},
                                            {"", "Intel(R) OpenCL", 1, INTEL, CPU},
                                            {"", RM_POCL_PLATFORM, 2, AMD, CPU}};
    assert_chosen(cpus, 3, "auto", "2");
    assert_chosen(cpus, 2, "cpu", "1");
    assert_chosen(cpus, 1, "auto", "0");
}
END_TEST

TEST_CASE(choice) {
    tcase_add_test(tests, a_laptop_uses_its_card_and_else_its_integrated_gpu);
    tcase_add_test(tests, a_card_under_several_drivers_is_used_once);
    tcase_add_test(tests, the_cpu_under_several_drivers_is_used_once);
}
