# The CSV files hold the figures as printed. These steps are applied on top, and each is shown under its table.
# `swap` exchanges two tasks, `blank` removes cells, and `doubt` only marks them.

mncp_table3:
  - swap: [D-W, W-D]
    why: >-
      Rows 15 and 18 are printed in each other's place, and are exchanged here. 98.73 is 155 of 157, and it is
      dslr that has 157 images; NN and NCP, measured, give the printed values in the opposite directions.
  - doubt: [D-C, D-A, W-C, W-A]
    why: >-
      Rows 13 and 14 are probably exchanged with 16 and 17 in the same way, as their times suggest.
      They stay as printed until they have been measured.

mncp_table4:
  - blank: [C-A, C-W, C-D, A-C, A-W, A-D, D-C, D-A, D-W, W-C, W-A, W-D]
    methods: [MASF]
    why: MASF's printed times in rows 7 to 18 repeat its accuracies, and are left out.
  - doubt: [D-C, D-A, D-W, W-C, W-A, W-D]
    why: Rows 13 to 15 are probably exchanged with 16 to 18, as in Table 3. They stay as printed.

cpr_table4:
  - swap: [W-A, W-D]
    methods: [ROS, UAN, CMU, DCC, OVA]
    why: >-
      The baselines' W-A and W-D are exchanged here. As printed, each would do better on the hard task W-A
      than on the easy W-D, unlike CPR's own row.
