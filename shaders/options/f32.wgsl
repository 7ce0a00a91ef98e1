// What the operands of a product are stored as.
alias Operand = f32;
