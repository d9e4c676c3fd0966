//! The x86-64 builds of CUPTI whose leak the hook can stop.
//!
//! `benches/cupti_leak.cu` gives a build's line. Add one only if no block was "used later".

/// CUPTI 13.5 is the first without the leak.
pub const FIRST_SOUND_VERSION: u32 = 130_500;

/// The first eight bytes of a build id, and the offset that the leaking call of `malloc` returns to.
pub const BUILDS: &[(u64, usize)] = &[
    (0xb087_b61b_a878_e02d, 0x10_06cc), // 12.5.39
    (0x6be4_1998_d94f_a410, 0x10_06cc), // 12.5.82
    (0x4fe8_cb37_890d_d30a, 0x12_aa34), // 12.6.37
    (0x04c8_9c9a_6c47_931c, 0x12_abb4), // 12.6.68
    (0x12c2_12f0_d208_68a3, 0x12_d134), // 12.6.80
    (0x78ec_7afe_3dcf_94fa, 0x10_989b), // 12.8.57
    (0x00f5_e64a_79a1_0e17, 0x10_989b), // 12.8.90
    (0x702e_f22b_7e22_72bb, 0x11_0c40), // 12.9.19
    (0x9611_5811_5192_76a5, 0x11_0cc0), // 12.9.79
    (0xbbad_40f4_d45a_c026, 0x12_a9b4), // 13.0.48
    (0xa2d7_685d_1c4e_3235, 0x12_9994), // 13.0.85
    (0x971b_d62e_61c1_bb77, 0x15_4314), // 13.1.75
    (0xa257_0fd3_7b72_6cea, 0x15_6614), // 13.1.115
    (0x718f_7218_9503_c318, 0x1b_4254), // 13.2.23
    (0x69de_6aa7_41b0_1dcb, 0x1b_4554), // 13.2.75
    (0x21fa_0cea_8c6c_f875, 0x1b_46d4), // 13.2.86
    (0x043d_acf6_48de_e7c9, 0x1c_4e54), // 13.3.35
    (0x255b_46b5_5862_a70a, 0x1c_5394), // 13.3.75
    (0x3214_1a42_063a_4cce, 0x1b_fd94), // 13.4.58
    (0x7423_ba56_77b7_6e7f, 0x1b_ff54), // 13.4.92
];
